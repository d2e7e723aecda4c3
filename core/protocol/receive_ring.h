#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "core/protocol/wire.h"
#include "core/transport/assert.h"

namespace weir::protocol {

// Memory of this end that the peer may write.
struct ExposedBuffer {
  std::span<std::byte> bytes;
  std::uint32_t remote_key = 0;

  [[nodiscard]] Entry entry() const {
    return {reinterpret_cast<std::uintptr_t>(bytes.data()), remote_key,
            static_cast<std::uint32_t>(bytes.size())};
  }

  // The first half has the odd byte.
  [[nodiscard]] ExposedBuffer half(std::size_t which) const {
    const std::size_t first = (bytes.size() + 1) / 2;
    return {which == 0 ? bytes.first(first) : bytes.subspan(first), remote_key};
  }
};

// Lets a receive ring change its size, one buffer at a time.
class ReceiveSupply {
 public:
  virtual ~ReceiveSupply() = default;

  // Called when buffer 0 or 1 is about to be advertised, and the peer has no claim on its memory.
  // Returns other memory for it, or nothing. `was_tight` says that its `bytes` held the peer back.
  virtual std::optional<ExposedBuffer> next_buffer(std::size_t half, std::size_t bytes,
                                                   bool was_tight) = 0;

  // The ring is back in its first memory, and the peer has no claim on any other.
  virtual void on_restart() = 0;
};

// The two buffers that the peer fills in turn. Each is advertised, filled to its last byte, read to
// its last byte, and advertised again. rsockets can hold no more than two.
class ReceiveRing {
 public:
  static constexpr std::uint32_t kBuffers = 2;

  // The ring's halves are the buffers. With no memory, nothing ever arrives.
  explicit ReceiveRing(ExposedBuffer ring) : first_(ring) {
    WEIR_ASSERT(ring.bytes.size() >= kBuffers || ring.bytes.empty());
    if (ring.bytes.empty()) advertised_ = kBuffers;
    buffers_[0].memory = ring.half(0);
    buffers_[1].memory = ring.half(1);
  }

  [[nodiscard]] std::size_t size() const { return buffers_[0].size() + buffers_[1].size(); }
  [[nodiscard]] bool can_advertise() const {
    return advertised_ - drained_ < kBuffers && !is_recalled();
  }

  Entry advertise(ReceiveSupply* supply = nullptr) {
    WEIR_ASSERT(can_advertise());
    Buffer& next = buffer(advertised_);
    const bool was_tight = std::exchange(next.was_tight, false);
    if (supply != nullptr) {
      next.memory =
          supply->next_buffer(advertised_ % kBuffers, next.size(), was_tight).value_or(next.memory);
    }
    return buffer(advertised_++).memory.entry();
  }

  // Whether the peer has no room left.
  [[nodiscard]] bool is_full() const { return filled_ == advertised_; }

  // Whether reading would free a buffer without any more having to arrive.
  [[nodiscard]] bool has_full_buffer() const { return filled_ != drained_; }

  // What the peer may still write.
  [[nodiscard]] std::size_t room() const {
    std::size_t room = 0;
    for (std::uint32_t turn = filled_; turn != advertised_; ++turn) {
      room += buffer(turn).size() - buffer(turn).filled;
    }
    return room;
  }

  // Asks for the buffers back, and returns their room. Until the answer nothing is advertised, so
  // the peer has the same room only if it has written nothing that has yet to arrive.
  std::uint32_t recall() {
    WEIR_ASSERT(!is_recalled() && unread() == 0 && room() != 0 && room() <= Message::kMaxValue);
    return recalled_room_ = static_cast<std::uint32_t>(room());
  }
  [[nodiscard]] bool is_recalled() const { return recalled_room_ != 0; }

  // Takes the peer's answer. False if there was no recall, or it gives back what it has written to.
  [[nodiscard]] bool end_recall(bool is_returned) {
    const std::uint32_t recalled = std::exchange(recalled_room_, 0);
    return recalled != 0 && (!is_returned || recalled == room());
  }

  // Back to the first memory, with nothing advertised.
  void restart() {
    WEIR_ASSERT(unread() == 0);
    *this = ReceiveRing(first_);
  }

  // Counts bytes that the peer says it wrote. False unless they fit the buffer that it is filling.
  [[nodiscard]] bool arrive(std::uint32_t bytes) {
    Buffer& filling = buffer(filled_);
    if (is_full() || bytes == 0 || bytes > filling.size() - filling.filled) return false;
    filling.filled += bytes;
    if (filling.filled == filling.size()) ++filled_;
    // A sender that had to wait for this buffer fills most of it at once.
    filling.was_tight |= is_full() || bytes > filling.size() / 2;
    return true;
  }

  [[nodiscard]] std::size_t unread() const {
    return std::size_t{buffers_[0].filled} + buffers_[1].filled - read_;
  }

  // The oldest unread run, and the one behind it.
  [[nodiscard]] std::span<const std::byte> readable() const {
    return buffer(drained_).memory.bytes.subspan(read_, buffer(drained_).filled - read_);
  }
  [[nodiscard]] std::span<const std::byte> readable_next() const {
    return buffer(drained_ + 1).memory.bytes.first(buffer(drained_ + 1).filled);
  }

  // Whether reading that much of readable() would free its buffer.
  [[nodiscard]] bool would_drain(std::size_t bytes) const {
    return read_ + bytes == buffer(drained_).size();
  }

  // The first `bytes` of readable() have been read.
  void consume(std::size_t bytes) {
    WEIR_ASSERT(bytes <= readable().size());
    const bool drains = would_drain(bytes);
    read_ += static_cast<std::uint32_t>(bytes);
    if (!drains) return;
    buffer(drained_++).filled = 0;
    read_ = 0;
  }

 private:
  struct Buffer {
    ExposedBuffer memory;
    std::uint32_t filled = 0;
    bool was_tight = false;

    [[nodiscard]] std::size_t size() const { return memory.bytes.size(); }
  };

  Buffer& buffer(std::uint32_t turn) { return buffers_[turn % kBuffers]; }
  [[nodiscard]] const Buffer& buffer(std::uint32_t turn) const { return buffers_[turn % kBuffers]; }

  ExposedBuffer first_;
  std::array<Buffer, kBuffers> buffers_;

  // Buffer counts, modulo 2^32: drained_ <= filled_ <= advertised_ <= drained_ + kBuffers.
  std::uint32_t advertised_ = 0;
  std::uint32_t filled_ = 0;
  std::uint32_t drained_ = 0;

  std::uint32_t read_ = 0;  // Bytes of the oldest buffer.
  std::uint32_t recalled_room_ = 0;
};

}  // namespace weir::protocol
