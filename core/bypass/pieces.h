#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

namespace weir::bypass {

// The buffers of one call, and how far it has come through them.
class Pieces {
 public:
  explicit Pieces(std::span<const iovec> pieces) : pieces_(pieces) {
    for (const iovec& piece : pieces) remaining_ += piece.iov_len;
    advance(0);
  }

  [[nodiscard]] std::size_t done() const { return done_; }
  [[nodiscard]] std::size_t remaining() const { return remaining_; }

  // What is left of the current piece, and the pieces behind it. The first is empty only at the
  // end.
  [[nodiscard]] std::span<std::byte> front() const {
    return pieces_.empty() ? std::span<std::byte>{} : bytes_of(pieces_.front()).subspan(offset_);
  }
  [[nodiscard]] std::span<const iovec> rest() const {
    return pieces_.subspan(pieces_.empty() ? 0 : 1);
  }

  // These two return how many bytes they moved. A piece with no address discards what it is given,
  // as for MSG_TRUNC.
  std::size_t copy_to(std::span<std::byte> out) {
    return move(out.size(), [out](std::byte* piece, std::size_t at, std::size_t bytes) {
      std::memcpy(&out[at], piece, bytes);
    });
  }
  std::size_t copy_from(std::span<const std::byte> in) {
    return move(in.size(), [in](std::byte* piece, std::size_t at, std::size_t bytes) {
      if (piece != nullptr) std::memcpy(piece, &in[at], bytes);
    });
  }

  void advance(std::size_t bytes) {
    done_ += bytes;
    remaining_ -= bytes;
    offset_ += bytes;
    for (; !pieces_.empty() && offset_ >= pieces_.front().iov_len; pieces_ = pieces_.subspan(1)) {
      offset_ -= pieces_.front().iov_len;
    }
  }

  [[nodiscard]] bool discards() const {
    return !pieces_.empty() && pieces_.front().iov_base == nullptr;
  }

  static std::span<std::byte> bytes_of(const iovec& piece) {
    return {static_cast<std::byte*>(piece.iov_base), piece.iov_len};
  }

 private:
  template <typename Copy>
  std::size_t move(std::size_t most, Copy copy) {
    const std::size_t total = std::min(most, remaining_);
    for (std::size_t at = 0; at < total;) {
      const std::size_t bytes = std::min(pieces_.front().iov_len - offset_, total - at);
      copy(discards() ? nullptr : front().data(), at, bytes);
      advance(bytes);
      at += bytes;
    }
    return total;
  }

  std::span<const iovec> pieces_;
  std::size_t offset_ = 0;  // In the first.
  std::size_t done_ = 0;
  std::size_t remaining_ = 0;
};

}  // namespace weir::bypass
