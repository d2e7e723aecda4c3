#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

namespace weir::protocol {

// How far a call has come through the caller's list of buffers.
template <typename Byte>
class Cursor {
 public:
  using Pieces = std::span<const std::span<Byte>>;

  explicit Cursor(Pieces pieces) : pieces_(pieces) {
    for (const auto piece : pieces) size_ += piece.size();
  }

  [[nodiscard]] Pieces pieces() const { return pieces_; }
  [[nodiscard]] std::size_t done() const { return done_; }
  [[nodiscard]] std::size_t remaining() const { return size_ - done_; }

  // These return how many bytes they moved.
  std::size_t copy_to(std::span<std::byte> out) {
    return advance(out.size(), [out](std::span<Byte> run, std::size_t offset) {
      std::memcpy(&out[offset], run.data(), run.size());
    });
  }
  std::size_t copy_from(std::span<const std::byte> in) {
    return advance(in.size(), [in](std::span<Byte> run, std::size_t offset) {
      std::memcpy(run.data(), &in[offset], run.size());
    });
  }
  std::size_t skip(std::size_t bytes) {
    return advance(bytes, [](std::span<Byte>, std::size_t) {});
  }

 private:
  template <typename Visit>
  std::size_t advance(std::size_t most, Visit visit) {
    const std::size_t total = std::min(most, remaining());
    for (std::size_t moved = 0; moved < total;) {
      while (rest_.empty()) rest_ = pieces_[next_piece_++];
      const std::span<Byte> run = rest_.first(std::min(rest_.size(), total - moved));
      rest_ = rest_.subspan(run.size());
      visit(run, moved);
      moved += run.size();
    }
    done_ += total;
    return total;
  }

  Pieces pieces_;
  std::span<Byte> rest_;  // Of the piece before the next.
  std::size_t next_piece_ = 0;
  std::size_t done_ = 0;
  std::size_t size_ = 0;
};

// A Sink of one buffer, which costs a third as much.
class OneBuffer {
 public:
  explicit OneBuffer(std::span<std::byte> room) : rest_(room) {}

  [[nodiscard]] std::size_t remaining() const { return rest_.size(); }

  std::size_t copy_from(std::span<const std::byte> in) {
    const std::size_t bytes = std::min(in.size(), rest_.size());
    if (bytes != 0) std::memcpy(rest_.data(), in.data(), bytes);
    rest_ = rest_.subspan(bytes);
    return bytes;
  }

 private:
  std::span<std::byte> rest_;
};

using Source = Cursor<const std::byte>;
using Sink = Cursor<std::byte>;

}  // namespace weir::protocol
