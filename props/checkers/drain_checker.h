#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "core/transport/runtime.h"
#include "props/checkers/findings.h"

namespace weir::props {

// The patience of an end that its program has closed, or left by exiting. It delivers for as long
// as bytes move, and gives up once none has for two minutes.
class DrainChecker {
 public:
  static constexpr std::chrono::seconds kPatience{120};
  static constexpr std::chrono::seconds kMostLateness{15};

  explicit DrainChecker(Judge& judge) : judge_(judge) {}

  void closed(transport::Time now) { closed_at_ = posted_at_ = acknowledged_at_ = now; }

  void bytes_posted(transport::Time now) {
    judge_.reach_if(now - kPatience > closed_at_, Rare::kLongDrain);
    posted_at_ = acknowledged_at_ = now;
  }
  void bytes_acknowledged(transport::Time now) { acknowledged_at_ = now; }

  [[nodiscard]] bool may_give_up(transport::Time now) const {
    return now - kPatience >= posted_at_;
  }

  // It stops of its own accord, and `lost_bytes` have not reached the peer.
  void stopped(transport::Time now, std::uint64_t lost_bytes) {
    judge_.require(lost_bytes == 0 || may_give_up(now), Invariant::kPatientDrain,
                   "it gave {} bytes up {} ms after the last moved", lost_bytes,
                   milliseconds(now - posted_at_));
    judge_.require(now - acknowledged_at_ <= kPatience + kMostLateness, Invariant::kPatientDrain,
                   "it gave up only {} ms after the last byte moved",
                   milliseconds(now - acknowledged_at_));
    judge_.reach_if(lost_bytes != 0, Rare::kDrainGivenUp);
  }

  // Once it is disconnected there is nothing to wait for.
  void disconnected(transport::Time now) { disconnected_at_ = std::min(disconnected_at_, now); }
  void destroyed(transport::Time now) {
    const transport::Time over_at = std::max(closed_at_, disconnected_at_);
    judge_.require(now - kMostLateness <= over_at, Invariant::kPatientDrain,
                   "it lingered for {} ms, closed and disconnected", milliseconds(now - over_at));
  }

 private:
  static std::int64_t milliseconds(transport::Duration time) {
    return time / std::chrono::milliseconds(1);
  }

  Judge& judge_;
  transport::Time closed_at_ = transport::kNever;
  transport::Time disconnected_at_ = transport::kNever;

  // Neither is earlier than the close. An end may count from either.
  transport::Time posted_at_{};
  transport::Time acknowledged_at_{};
};

}  // namespace weir::props
