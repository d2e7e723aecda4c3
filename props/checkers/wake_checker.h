#pragma once

#include <chrono>
#include <cstdint>

#include "props/checkers/findings.h"

namespace weir::props {

// Held bytes imply a wake-up. When no task is looking after a connection, and none is about to by
// the clock, only a completion event brings one back to it.
class WakeChecker {
 public:
  // The longest that bytes may wait for the clock.
  static constexpr std::chrono::microseconds kLongestHold{200};

  explicit WakeChecker(Judge& judge) : judge_(judge) {}

  void armed() {
    if (!is_armed_) event_is_certain_ = was_emptied_ = false;
    is_armed_ = true;
  }
  void event_taken() { is_armed_ = false; }
  [[nodiscard]] bool is_armed() const { return is_armed_; }
  void signalled_request_posted() { event_is_certain_ = true; }
  // On a shared queue another task may have polled it, and left it for the event to deliver.
  void completion_polled() { event_is_certain_ |= was_emptied_; }
  void polled_until_empty() { was_emptied_ = true; }

  // `completion_will_come`: a signalled request is unreaped, or credit or a buffer is awaited.
  void left_alone(std::uint64_t held_bytes, bool completion_will_come) {
    judge_.require(is_armed_, Invariant::kHeldBytesWake,
                   "{} bytes are held, and the completion queue is not armed", held_bytes);
    if (event_is_certain_) return;
    judge_.require(completion_will_come, Invariant::kHeldBytesWake,
                   "{} bytes are held, with no signalled request in flight and nothing awaited",
                   held_bytes);
    judge_.require(was_emptied_, Invariant::kHeldBytesWake,
                   "{} bytes are held for a completion that may have come before the queue was "
                   "armed, and it was not polled again",
                   held_bytes);
  }

 private:
  Judge& judge_;
  bool is_armed_ = false;  // Or its event is on its way.

  // Since it was armed:
  bool event_is_certain_ = false;
  bool was_emptied_ = false;
};

}  // namespace weir::props
