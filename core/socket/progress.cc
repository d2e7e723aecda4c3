#include "core/socket/progress.h"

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
  deadlines_.erase(kept->second.deadline);
  endpoints_.erase(kept);
  if (endpoints_.empty()) emptied_->notify_all();
}

void Progress::set_deadline(EndpointId id, Time deadline) {
  const Lock lock(*mutex_);
  move_deadline(endpoints_.at(id), deadline);
  if (deadline >= next_wake_) return;
  next_wake_ = deadline;
  transport_.interrupt();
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
    // One of each in a turn, so that many bursts starve no event.
    if (const std::shared_ptr<Endpoint> endpoint = take_overdue()) endpoint->on_deadline();

    Lock lock(*mutex_);
    if (is_stopping_) return;
    const Time deadline = deadlines_.empty() ? transport::kNever : deadlines_.begin()->first;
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

std::shared_ptr<Endpoint> Progress::take_overdue() {
  const Lock lock(*mutex_);
  if (deadlines_.empty() || deadlines_.begin()->first > runtime_.now()) return nullptr;
  next_wake_ = Time::min();
  Kept& kept = endpoints_.at(deadlines_.begin()->second);
  move_deadline(kept, transport::kNever);
  return kept.endpoint;
}

void Progress::move_deadline(Kept& kept, Time deadline) {
  Deadlines::node_type entry = deadlines_.extract(kept.deadline);
  entry.value().first = deadline;
  kept.deadline = deadlines_.insert(std::move(entry)).position;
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
