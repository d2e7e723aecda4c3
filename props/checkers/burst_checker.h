#pragma once

#include <chrono>
#include <cstdint>

#include "core/transport/runtime.h"
#include "props/checkers/findings.h"

namespace weir::props {

// The first sends after a silence are each posted before they return, so that they survive the
// program's death.
class BurstChecker {
 public:
  static constexpr std::chrono::milliseconds kSilence{1};
  static constexpr std::uint32_t kPromptSends = 32;

  explicit BurstChecker(Judge& judge) : judge_(judge) {}

  // It has posted bytes, or has had the event that ends its last burst.
  void was_active(transport::Time now) { silent_from_ = now + kSilence; }

  // `is_sending`: it holds bytes, or waits for the acknowledgement of its last burst. A send that
  // may have to wait for room in the ring is no small one, and ends the promise.
  void send_began(transport::Time now, bool is_sending, bool fits_ring) {
    if (now >= silent_from_ && !is_sending) sends_ = 0;
    sends_ += fits_ring ? 1 : kPromptSends + 1;
  }

  // `could_post`: it has had credit, room and slots since the send began.
  void send_returned(transport::Time now, std::uint64_t held_bytes, bool could_post) {
    silent_from_ = now + kSilence;
    if (sends_ > kPromptSends) return;
    judge_.require(held_bytes == 0 || !could_post, Invariant::kPromptBurst,
                   "send number {} after a silence left {} bytes held", sends_, held_bytes);
    judge_.reach_if(sends_ == kPromptSends, Rare::kPromptBurst);
    if (held_bytes != 0) sends_ = kPromptSends;  // So does one that lacked something.
  }

 private:
  Judge& judge_;
  transport::Time silent_from_{};
  std::uint64_t sends_ = 0;  // Since the last silence.
};

}  // namespace weir::props
