// The means by which a call waits. It sleeps outside Weir, so that signals and cancellation reach
// it, and leaves no pointer to its stack behind, so that a handler may jump out of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>

#include "core/socket/endpoint.h"
#include "core/socket/spin.h"
#include "core/transport/runtime.h"
#include "tools/posix/own_descriptor.h"

namespace weir::posix {

using transport::kNever;
using transport::Time;

Time now();

// A null time-out is kForever. Empty if the kernel would refuse it.
std::optional<Duration> to_duration(const timespec* timeout);
inline Duration from_milliseconds(int timeout) {
  return timeout < 0 ? kForever : std::chrono::milliseconds(timeout);
}

// One call's time: it spins for a moment, then sleeps until its deadline.
class Patience {
 public:
  explicit Patience(Duration timeout);

  // Reads the clock. The rest answer as of the last reading.
  void update() { now_ = posix::now(); }
  [[nodiscard]] bool has_run_out() const { return now_ >= deadline_; }
  [[nodiscard]] bool should_spin() const { return now_ < spin_end_; }
  [[nodiscard]] Duration remaining() const;
  [[nodiscard]] Time deadline() const { return deadline_; }
  [[nodiscard]] Time now() const { return now_; }

  void spin_again();
  void stop_spinning() { spin_end_ = now_; }

  // For each endpoint that is waited for, once a poll has found nothing. If a peer is on this host,
  // sockets::Spin decides from then on how long to spin, and what to do between polls.
  void consult(std::shared_ptr<sockets::Endpoint> endpoint);

  // Between two polls. It includes update().
  void turn();

  // A poll has found something.
  void succeeded();

 private:
  Time now_;
  Time deadline_;
  Time spin_end_{};
  std::shared_ptr<sockets::Endpoint> account_holder_;  // Another thread may close its socket.
  std::optional<sockets::Spin> spin_;
};

// A count of changes that threads can sleep on.
class Changes {
 public:
  [[nodiscard]] std::uint32_t count() const { return count_; }
  void add();

  // Returns at once if the count is no longer `seen`. False if a handler ran: as for a socket, that
  // ends a sleep with a deadline, and one without unless it has SA_RESTART. A cancellation point.
  bool sleep(std::uint32_t seen, Time deadline);

 private:
  std::atomic<std::uint32_t> count_ = 0;
  std::atomic<bool> may_have_sleepers_ = false;
};

// An eventfd, for a thread that must sleep on the kernel's descriptors and on Weir's at once.
class Bell final : public sockets::Watcher {
 public:
  Bell();

  // Negative if the process had no descriptor to spare.
  [[nodiscard]] int fd() const { return *fd_; }

  void ring();
  void silence();

  // Rings unless it is ringing.
  void wake() override;

 private:
  OwnDescriptor fd_;
  std::atomic<bool> is_ringing_ = false;
};

}  // namespace weir::posix
