#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/transport/events.h"
#include "core/transport/runtime.h"
#include "weir/options.h"
#include "weir/result.h"

namespace weir::sockets {

// A task that reads events and runs timers. It holds no lock while it calls out, and its own lock
// is taken last of all.
class EventLoop {
 public:
  class Timer;
  using Handler = std::function<void(transport::Event&)>;

  EventLoop(transport::Runtime& runtime, const char* name,
            std::vector<transport::EventSource*> sources, Handler handler);
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  // Each does nothing if it has been done. Timers keep their times while the task is stopped.
  Status start();
  void stop();

  // For when a source has a new channel.
  void list_channels_again();

 private:
  struct Entry;
  using Entries = std::multimap<transport::Time, std::shared_ptr<Entry>>;

  void run();
  void run_overdue_timer(transport::Lock& lock);
  void move(Entry& entry, transport::Time time);

  transport::Runtime& runtime_;
  const char* const name_;
  const std::vector<transport::EventSource*> sources_;
  const Handler handler_;

  const std::unique_ptr<transport::Mutex> mutex_;
  Entries entries_;  // Every timer, at kNever if it is not set. So setting one never allocates.
  transport::Time next_wake_ =
      transport::Time::min();  // At the latest. Past, if the task is awake.
  std::optional<transport::EventReader> reader_;
  std::unique_ptr<transport::Task> task_;  // Null tells a task that still runs to return.
};

// Something that a loop's task does at a set time. An action that is about to begin may still run
// after its timer has been moved or destroyed, so it checks that it is still wanted.
class EventLoop::Timer {
 public:
  // It is told how late it runs, and may return how soon it wants to run again.
  using Action = std::function<std::optional<Duration>(Duration lateness)>;

  Timer(EventLoop& loop, Action action);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void set(transport::Time time);
  void set_unless_sooner(transport::Time time);

 private:
  EventLoop& loop_;
  std::shared_ptr<Entry> entry_;
};

using Timer = EventLoop::Timer;

}  // namespace weir::sockets
