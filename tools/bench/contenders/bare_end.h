#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tools/bench/harness/end.h"

namespace weir::bench {

// The shape of the floor's queues, and of its ring of one slot for each message.
struct BareLayout {
  static constexpr std::uint32_t kDepth = 256;
  static constexpr std::uint32_t kBatch = 16;  // Requests to a completion, receives to a repost.
  static constexpr std::uint32_t kInlineBytes = 128;

  explicit BareLayout(std::size_t message_bytes)
      : slot_bytes(message_bytes),
        slots(std::clamp<std::size_t>((256 << 10) / message_bytes, 4, kDepth - kBatch)) {}

  [[nodiscard]] std::size_t ring_bytes() const { return slots * slot_bytes; }

  std::size_t slot_bytes;
  std::size_t slots;
};

struct Reaped {
  std::uint32_t requests = 0;
  std::uint32_t receives = 0;
};

// The floor: each message is one write-with-immediate, straight from the sender's memory, and is
// received whole. There is no protocol. Credit is free: the sender reads the receiver's counter.
//
// A Wire has write(offset, data, signalled), reap(), repost() for kBatch receives, ring() and
// idle().
template <typename Wire>
class BareEnd final : public End {
 public:
  BareEnd(Wire wire, BareLayout layout) : wire_(std::move(wire)), layout_(layout) {}

  void meet(const BareEnd& peer) { peer_ = &peer; }

  std::size_t send(ConstBytes data) override {
    if (sent_ - completed_ == BareLayout::kDepth) reap();
    if (sent_ - completed_ == BareLayout::kDepth ||
        sent_ - peer_->taken_.load(std::memory_order_acquire) == layout_.slots) {
      wire_.idle();
      return 0;
    }
    wire_.write(next(send_offset_), data, ++sent_ % BareLayout::kBatch == 0);
    return data.size();
  }

  std::size_t receive(Bytes room) override {
    const std::uint64_t taken = taken_.load(std::memory_order_relaxed);
    if (taken == arrived_) reap();
    if (taken == arrived_) {
      wire_.idle();
      return 0;
    }
    std::memcpy(room.data(), wire_.ring() + next(receive_offset_), room.size());
    if ((taken + 1) % BareLayout::kBatch == 0) wire_.repost();
    taken_.store(taken + 1, std::memory_order_release);
    return room.size();
  }

 private:
  void reap() {
    const Reaped reaped = wire_.reap();
    completed_ += std::uint64_t{reaped.requests} * BareLayout::kBatch;
    arrived_ += reaped.receives;
  }

  std::size_t next(std::size_t& offset) const {
    if (offset == layout_.ring_bytes()) offset = 0;
    return std::exchange(offset, offset + layout_.slot_bytes);
  }

  Wire wire_;
  BareLayout layout_;
  const BareEnd* peer_ = nullptr;
  std::uint64_t sent_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t arrived_ = 0;
  std::size_t send_offset_ = 0;
  std::size_t receive_offset_ = 0;
  alignas(64) std::atomic<std::uint64_t> taken_ = 0;
};

}  // namespace weir::bench
