#pragma once

#include <algorithm>
#include <cstdint>

#include "core/protocol/request_id.h"
#include "core/transport/assert.h"

namespace weir::protocol {

// The budget of send-queue slots, which is counted apart from credit: the peer may return credit
// for a request whose slot is still taken. Requests are numbered from 1, in posting order.
class SendQueue {
 public:
  static constexpr std::uint32_t kMinDepth = 4;

  explicit SendQueue(std::uint32_t depth, bool signals_all = false)
      : depth_(depth),
        reserved_(std::min(kMostReserved, depth / 4)),
        signal_interval_(signals_all ? 1 : depth / 4) {
    WEIR_ASSERT(depth >= kMinDepth);
  }

  [[nodiscard]] std::uint32_t depth() const { return depth_; }
  [[nodiscard]] std::uint32_t free() const {
    return depth_ - static_cast<std::uint32_t>(taken_ - completed_);
  }

  // Data leaves a few slots free, so that credit can be returned while the queue is full of it.
  [[nodiscard]] std::uint32_t free_for_data() const { return free() - std::min(free(), reserved_); }

  // Takes a slot, and returns whether its request must be signalled. At least one in every quarter
  // of the queue is, so a queue that is short of slots always has a completion to come.
  bool take(bool wants_signal) {
    WEIR_ASSERT(free() != 0);
    ++taken_;
    if (!wants_signal && taken_ - signalled_ < signal_interval_) return false;
    signalled_ = taken_;
    return true;
  }

  [[nodiscard]] std::uint64_t last() const { return taken_; }

  // Frees the slots up to that of the request with this id, and returns the request's number.
  std::uint64_t complete(transport::RequestId id) {
    const std::uint64_t slots = (number_of(id) - completed_) & kSequenceMask;
    WEIR_ASSERT(slots != 0 && slots <= taken_ - completed_);
    return completed_ += slots;
  }

  // Whether a completion has told, or will tell, how that request went.
  [[nodiscard]] bool is_covered(std::uint64_t request) const { return request <= signalled_; }

 private:
  static constexpr std::uint32_t kMostReserved = 4;

  std::uint32_t depth_;
  std::uint32_t reserved_;
  std::uint32_t signal_interval_;
  std::uint64_t taken_ = 0;  // completed_ <= taken_ <= completed_ + depth_
  std::uint64_t completed_ = 0;
  std::uint64_t signalled_ = 0;
};

}  // namespace weir::protocol
