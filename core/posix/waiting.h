// The means by which a call waits. It sleeps outside Weir, so that signals and cancellation reach
// it, and leaves no pointer to its stack behind, so that a handler may jump out of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <functional>
#include <memory>
#include <optional>

#include "core/posix/on_jump.h"
#include "core/posix/own_descriptor.h"
#include "core/posix/signals.h"
#include "core/socket/endpoint.h"
#include "core/socket/spin.h"
#include "core/transport/runtime.h"

namespace weir::posix {

using transport::kNever;
using transport::Time;

Time now();

// How long a call polls before it sleeps.
Duration spin_time();

// A null time-out is kForever. Empty if the kernel would refuse it.
std::optional<Duration> to_duration(const timespec* timeout);
inline Duration from_milliseconds(int timeout) {
  return timeout < 0 ? kForever : std::chrono::milliseconds(timeout);
}

// One call's time: it spins for a moment, then sleeps until its deadline.
class Wait {
 public:
  explicit Wait(Duration timeout);

  // From the last reading of the clock.
  void set_timeout(Duration timeout);

  // Reads the clock. The rest answer as of the last reading.
  void update() { now_ = posix::now(); }
  [[nodiscard]] bool has_run_out() const { return now_ >= deadline_; }
  [[nodiscard]] bool should_spin() const { return now_ < spin_end_; }
  [[nodiscard]] Duration remaining() const;
  [[nodiscard]] Time now() const { return now_; }

  void spin_again();
  void stop_spinning() { spin_end_ = now_; }

  // For each connection that is waited for whose peer is on this host, once a poll has found
  // nothing. From then on sockets::Spin decides how long to spin, and what to do between polls.
  void consult(std::shared_ptr<sockets::SpinAccount> account);

  // Between two polls. It includes update().
  void turn();

  // A poll has found something.
  void succeeded();

 private:
  struct LetGo {
    void operator()() const { wait->account_.reset(); }
    Wait* wait;
  };

  Time now_;
  Time deadline_;
  Time spin_end_{};
  std::shared_ptr<sockets::SpinAccount> account_;  // Another thread may close its socket.
  std::optional<sockets::Spin> spin_;
  const OnJump<LetGo> on_jump_{LetGo{this}};
};

// Makes a system call that sleeps for as long as its argument says, and returns its result. A
// handler that has run, or runs just before the kernel is entered, ends it. A cancellation point.
long sleep_in_kernel(Duration timeout, const Interruptions& interruptions, const sigset_t* mask,
                     const std::function<long(timespec*)>& call);

// Calls `is_done` at growing intervals of up to a millisecond. False if the time runs out first.
bool poll_until(Duration timeout, const std::function<bool()>& is_done);

// The sleep of a thread that waits for Weir alone. It takes no descriptor, and the kernel treats it
// as it does a socket's: a handler with SA_RESTART ends it only if it has a time-out.
class ThreadWakeup final : public sockets::Watcher {
 public:
  void wake() override;

  // Before the poll that the sleep follows.
  void prepare() { seen_ = word_; }
  long sleep(Duration timeout, const Interruptions& interruptions);

 private:
  std::atomic<std::uint32_t>& word_ = this_thread.wakeups;
  std::uint32_t seen_ = 0;
};

// An eventfd, for a sleep on the kernel's descriptors and on Weir's at once.
class WakeupDescriptor final : public sockets::Watcher {
 public:
  WakeupDescriptor();

  // Negative if the process had no descriptor to spare.
  [[nodiscard]] int fd() const { return *fd_; }

  // It is readable from the first until the second.
  void wake() override;
  void clear();

 private:
  OwnDescriptor fd_;
  std::atomic<bool> is_readable_ = false;
};

}  // namespace weir::posix
