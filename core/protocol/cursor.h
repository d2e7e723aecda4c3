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
    for (const auto piece : pieces) remaining_ += piece.size();
  }

  [[nodiscard]] Pieces pieces() const { return pieces_; }
  [[nodiscard]] std::size_t done() const { return done_; }
  [[nodiscard]] std::size_t remaining() const { return remaining_; }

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
    const std::size_t total = std::min(most, remaining_);
    for (std::size_t moved = 0; moved < total;) {
      for (; offset_ == pieces_[piece_].size(); ++piece_) offset_ = 0;
      const std::size_t length = std::min(pieces_[piece_].size() - offset_, total - moved);
      visit(pieces_[piece_].subspan(offset_, length), moved);
      offset_ += length;
      moved += length;
    }
    done_ += total;
    remaining_ -= total;
    return total;
  }

  Pieces pieces_;
  std::size_t piece_ = 0;
  std::size_t offset_ = 0;  // In that piece.
  std::size_t done_ = 0;
  std::size_t remaining_ = 0;
};

using Source = Cursor<const std::byte>;
using Sink = Cursor<std::byte>;

}  // namespace weir::protocol
