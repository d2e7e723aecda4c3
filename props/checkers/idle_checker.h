#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/transport/runtime.h"
#include "props/checkers/findings.h"

namespace weir::props {

// How often one host's progress task may wake: every 10 ms for a connection whose program is away,
// and soon not at all for one on which nothing happens.
class IdleChecker {
 public:
  static constexpr std::chrono::milliseconds kIntakePeriod{10};

  // For each connection: the last looks at a burst, and the turns that find that intake is over.
  static constexpr std::uint64_t kSpareWakes = 6;

  explicit IdleChecker(Judge& judge) : judge_(judge) {}

  // A program is in a call, or a connection has bytes to send or is ending. That may need a wake-up
  // for each completion, but none without one.
  void busy(transport::Time now) {
    busy_at_ = now;
    wakes_since_busy_ = 0;
  }

  // A call has returned, or the connection manager has had an event.
  void acted(transport::Time now) {
    busy(now);
    wakes_since_traffic_ = 0;
  }

  // An event may come for nothing. That is the device's doing, so its wake-up counts only once a
  // completion has followed.
  void event_taken() {
    wakes_since_traffic_ = 0;
    if (wakes_since_busy_ != 0) --wakes_since_busy_;
    has_uncounted_wake_ = true;
  }

  // A request was posted, or a completion polled.
  void traffic() {
    wakes_since_traffic_ = 0;
    if (std::exchange(has_uncounted_wake_, false)) ++wakes_since_busy_;
  }

  void woke(transport::Time now, std::size_t connections) {
    ++wakes_since_busy_;
    ++wakes_since_traffic_;
    judge_.require(wakes_since_traffic_ <= kSpareWakes * (connections + 1), Invariant::kIdleRest,
                   "its progress task has woken {} times for {} idle connections",
                   wakes_since_traffic_, connections);
    const auto periods = static_cast<std::uint64_t>((now - busy_at_) / kIntakePeriod);
    judge_.require(
        wakes_since_busy_ <= (periods + kSpareWakes) * (connections + 1), Invariant::kIdleRest,
        "its progress task has woken {} times in {} ns for {} connections whose programs "
        "are away",
        wakes_since_busy_, (now - busy_at_).count(), connections);
  }

 private:
  Judge& judge_;
  transport::Time busy_at_{};
  std::uint64_t wakes_since_busy_ = 0;
  std::uint64_t wakes_since_traffic_ = 0;
  bool has_uncounted_wake_ = false;
};

}  // namespace weir::props
