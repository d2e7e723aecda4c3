#include "core/socket/progress.h"

#include <algorithm>
#include <vector>

#include "core/socket/endpoint.h"
#include "core/socket/errors.h"

namespace weir::sockets {

using transport::EndpointId;
using transport::Time;

Progress::Progress(transport::Transport& transport, transport::Runtime& runtime, Tuning tuning,
                   Directory* directory)
    : transport_(transport),
      runtime_(runtime),
      tuning_(tuning),
      directory_(directory),
      mutex_(runtime.make_mutex()),
      emptied_(runtime.make_condition()) {}

Progress::~Progress() {
  stop_task();
  end_all(&Endpoint::drop);
}

void Progress::finish() {
  end_all(&Endpoint::close);
  wait_until_none_is_left(kExitDrainTime);
  end_all(&Endpoint::abort);
  wait_until_none_is_left(kResetTime);
  stop_task();
  end_all(&Endpoint::drop);
}

void Progress::forget(EndpointId id) {
  const Lock lock(*mutex_);
  const auto kept = endpoints_.find(id);
  if (kept == endpoints_.end()) return;
  timers_.erase(kept->second.deadline);
  timers_.erase(kept->second.look);
  endpoints_.erase(kept);
  if (endpoints_.empty()) emptied_->notify_all();
}

void Progress::set_deadline(EndpointId id, Time deadline) {
  const Lock lock(*mutex_);
  move(endpoints_.at(id).deadline, deadline);
  if (deadline >= next_wake_) return;
  next_wake_ = deadline;
  transport_.interrupt();
}

void Progress::start_looks(EndpointId id) {
  const Lock lock(*mutex_);
  Timers::iterator& look = endpoints_.at(id).look;
  if (look->time == transport::kNever) move(look, runtime_.now() + tuning_.shortest_look);
}

Status Progress::start_task() {
  if (is_stopping_) return kNotOpen;
  if (!task_) task_ = runtime_.spawn("progress", [this] { run(); });
  return task_ ? Status{} : kNoThread;
}

void Progress::stop_task() {
  Lock lock(*mutex_);
  std::unique_ptr<transport::Task> task = std::move(task_);
  if (!task) return;
  is_stopping_ = true;
  transport_.interrupt();
  lock.unlock();
  task.reset();
  lock.lock();
  is_stopping_ = false;
}

void Progress::run() {
  for (;;) {
    // One timer and one event in a turn, so that many bursts starve no event.
    Lock lock(*mutex_);
    run_overdue_timer(lock);
    if (is_stopping_) return;
    const Time deadline = timers_.empty() ? transport::kNever : timers_.begin()->time;
    next_wake_ = deadline;
    lock.unlock();

    std::optional<transport::Event> event = transport_.wait(deadline);
    if (!event) continue;
    if (const std::shared_ptr<Endpoint> endpoint = find(event->endpoint)) {
      endpoint->on_event(*event);
    }
  }
}

std::shared_ptr<Endpoint> Progress::find(EndpointId id) {
  const Lock lock(*mutex_);
  const auto kept = endpoints_.find(id);
  next_wake_ = Time::min();
  return kept == endpoints_.end() ? nullptr : kept->second.endpoint;
}

void Progress::add(EndpointId id, std::shared_ptr<Endpoint> endpoint) {
  endpoints_.emplace(id,
                     Kept{std::move(endpoint), timers_.insert({transport::kNever, id, false}).first,
                          timers_.insert({transport::kNever, id, true}).first});
}

void Progress::move(Timers::iterator& timer, Time time) {
  Timers::node_type node = timers_.extract(timer);
  node.value().time = time;
  timer = timers_.insert(std::move(node)).position;
}

void Progress::run_overdue_timer(Lock& lock) {
  if (timers_.empty() || timers_.begin()->time == transport::kNever) return;
  const Timer timer = *timers_.begin();
  const Duration lateness = runtime_.now() - timer.time;
  if (lateness < Duration::zero()) return;
  next_wake_ = Time::min();
  Kept& kept = endpoints_.at(timer.endpoint);
  move(timer.is_look ? kept.look : kept.deadline, transport::kNever);

  bool wants_look = false;
  {
    const std::shared_ptr<Endpoint> endpoint = kept.endpoint;
    lock.unlock();
    if (timer.is_look) {
      wants_look = endpoint->on_look();
    } else {
      endpoint->on_deadline();
    }
  }
  lock.lock();
  if (const auto still = endpoints_.find(timer.endpoint); wants_look && still != endpoints_.end()) {
    move(still->second.look,
         runtime_.now() + std::clamp(2 * lateness, tuning_.shortest_look, tuning_.longest_look));
  }
}

void Progress::end_all(void (Endpoint::*end)()) {
  std::vector<std::shared_ptr<Endpoint>> all;
  Lock lock(*mutex_);
  all.reserve(endpoints_.size());
  for (const auto& [id, kept] : endpoints_) all.push_back(kept.endpoint);
  lock.unlock();
  for (const std::shared_ptr<Endpoint>& endpoint : all) (*endpoint.*end)();
}

void Progress::wait_until_none_is_left(Duration patience) {
  const Lock lock(*mutex_);
  const Time deadline = runtime_.now() + patience;
  while (!endpoints_.empty() && runtime_.now() < deadline) {
    emptied_->wait(*mutex_, deadline, "for its connections to drain");
  }
}

}  // namespace weir::sockets
