#include "core/socket/event_loop.h"

#include <utility>

#include "core/socket/deadline.h"
#include "core/socket/errors.h"
#include "core/transport/assert.h"

namespace weir::sockets {

using transport::kNever;
using transport::Lock;
using transport::Time;

struct EventLoop::Entry {
  Timer::Action action;
  std::optional<Entries::iterator> place{};  // For as long as its Timer lives.
};

EventLoop::EventLoop(transport::Runtime& runtime, const char* name,
                     std::vector<transport::EventSource*> sources, Handler handler)
    : runtime_(runtime),
      name_(name),
      sources_(std::move(sources)),
      handler_(std::move(handler)),
      mutex_(runtime.make_mutex()) {}

EventLoop::~EventLoop() { WEIR_ASSERT(!task_ && entries_.empty()); }

Status EventLoop::start() {
  const Lock lock(*mutex_);
  if (task_) return {};
  Result<std::unique_ptr<transport::Selector>> selector = runtime_.make_selector();
  if (!selector) return selector.error();
  WEIR_ASSERT(!reader_);
  reader_.emplace(std::move(*selector), sources_);
  task_ = runtime_.spawn(name_, [this] { run(); });
  if (task_) return {};
  reader_.reset();
  return kNoThread;
}

void EventLoop::stop() {
  Lock lock(*mutex_);
  std::unique_ptr<transport::Task> task = std::move(task_);
  if (!task) return;
  reader_->interrupt();
  lock.unlock();
  task.reset();
  lock.lock();
  next_wake_ = Time::min();
  const std::optional<transport::EventReader> unread = std::exchange(reader_, std::nullopt);
  lock.unlock();
}

void EventLoop::list_channels_again() {
  const Lock lock(*mutex_);
  if (reader_) reader_->interrupt();
}

void EventLoop::run() {
  for (;;) {
    // One timer and one event in a turn, so that neither kind starves the other.
    Lock lock(*mutex_);
    next_wake_ = Time::min();
    run_overdue_timer(lock);
    if (!task_) return;
    const Time deadline = entries_.empty() ? kNever : entries_.begin()->first;
    next_wake_ = deadline;
    lock.unlock();

    std::optional<transport::Event> event = reader_->wait(deadline);
    if (!event) continue;
    lock.lock();
    next_wake_ = Time::min();
    lock.unlock();
    handler_(*event);
  }
}

void EventLoop::run_overdue_timer(Lock& lock) {
  if (entries_.empty() || entries_.begin()->first == kNever) return;
  const Duration lateness = runtime_.now() - entries_.begin()->first;
  if (lateness < Duration::zero()) return;
  const std::shared_ptr<Entry> entry = entries_.begin()->second;
  move(*entry, kNever);
  lock.unlock();
  const std::optional<Duration> again = entry->action(lateness);
  lock.lock();
  if (!again || !entry->place) return;
  move(*entry, std::min((*entry->place)->first, deadline_after(runtime_.now(), *again)));
}

void EventLoop::move(Entry& entry, Time time) {
  Entries::node_type node = entries_.extract(*entry.place);
  node.key() = time;
  entry.place = entries_.insert(std::move(node));
  if (time >= next_wake_) return;
  next_wake_ = time;
  reader_->interrupt();
}

Timer::Timer(EventLoop& loop, Action action)
    : loop_(loop), entry_(std::make_shared<Entry>(Entry{std::move(action)})) {
  const Lock lock(*loop_.mutex_);
  entry_->place = loop_.entries_.emplace(kNever, entry_);
}

EventLoop::Timer::~Timer() {
  const Lock lock(*loop_.mutex_);
  loop_.entries_.erase(*std::exchange(entry_->place, std::nullopt));
}

void Timer::set(Time time) {
  const Lock lock(*loop_.mutex_);
  loop_.move(*entry_, time);
}

void Timer::set_unless_sooner(Time time) {
  const Lock lock(*loop_.mutex_);
  if (time < (*entry_->place)->first) loop_.move(*entry_, time);
}

}  // namespace weir::sockets
