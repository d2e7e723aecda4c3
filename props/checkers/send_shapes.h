#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>

#include "props/checkers/findings.h"

namespace weir::props {

// Lays an end's writes beside its program's sends, to name the rare states of the send path. It
// judges nothing.
class SendShapes {
 public:
  explicit SendShapes(Judge& judge) : judge_(judge) {}

  // Of the stream, from `start` to `end`.
  void send_began(std::uint64_t start, std::uint64_t end, bool is_vector) {
    while (!sends_.empty() && sends_.back().start >= start) sends_.pop_back();
    if (!sends_.empty()) sends_.back().end = start;  // It may have been short.
    sends_.push_back({start, end, is_vector});
  }

  void wrote_inline(std::uint64_t start, std::uint64_t end) {
    judge_.reach_if(last_was_copied_, Rare::kInlineAfterCopied);
    last_was_copied_ = false;
    advance(start, end);
  }

  void wrote_from_ring(std::uint64_t start, std::uint64_t end, std::size_t ring_offset,
                       std::size_t ring_bytes) {
    last_was_copied_ = true;
    advance(start, end);
    if (ring_offset + (end - start) != ring_bytes || sends_.empty()) return;
    const bool is_cut = sends_.front().end > end;
    judge_.reach_if(true, Rare::kRingWrap);
    judge_.reach_if(true, is_cut ? Rare::kWrapCut : Rare::kEndsOnRingEnd);
    judge_.reach_if(is_cut && sends_.front().is_vector, Rare::kVectorCut);
  }

 private:
  struct Send {
    std::uint64_t start;
    std::uint64_t end;
    bool is_vector;
  };

  // Leaves in front the send that holds the write's last byte.
  void advance(std::uint64_t start, std::uint64_t end) {
    while (!sends_.empty() && sends_.front().end < end) sends_.pop_front();
    judge_.reach_if(!sends_.empty() && sends_.front().start > start, Rare::kGathered);
  }

  Judge& judge_;
  std::deque<Send> sends_;
  bool last_was_copied_ = false;
};

}  // namespace weir::props
