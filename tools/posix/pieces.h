#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace weir::posix {

// The buffers of one call, and how far it has come through them.
class Pieces {
 public:
  explicit Pieces(std::span<const iovec> pieces) : pieces_(pieces) {
    for (const iovec& piece : pieces) remaining_ += piece.iov_len;
    advance(0);
  }

  [[nodiscard]] std::size_t done() const { return done_; }
  [[nodiscard]] std::size_t remaining() const { return remaining_; }

  // Whether with_next() leaves some out.
  [[nodiscard]] bool are_many() const { return pieces_.size() > kMostAtOnce; }

  // What is left of the current piece. Empty only at the end.
  [[nodiscard]] std::span<std::byte> front() const {
    return pieces_.empty() ? std::span<std::byte>{} : bytes_of(pieces_.front()).subspan(offset_);
  }

  // Calls `use` with the next few pieces as spans of `Byte`, and the sum of their sizes.
  template <typename Byte, typename Use>
  auto with_next(Use use) const {
    const std::span<Byte> first = front();
    if (pieces_.size() <= 1) return use(std::span<const std::span<Byte>>(&first, 1), first.size());

    std::array<std::span<Byte>, kMostAtOnce> next{first};
    const std::size_t count = std::min(next.size(), pieces_.size());
    std::size_t bytes = first.size();
    for (std::size_t i = 1; i < count; ++i) bytes += (next[i] = bytes_of(pieces_[i])).size();
    return use(std::span<const std::span<Byte>>(next.data(), count), bytes);
  }

  void advance(std::size_t bytes) {
    done_ += bytes;
    remaining_ -= bytes;
    offset_ += bytes;
    for (; !pieces_.empty() && offset_ >= pieces_.front().iov_len; pieces_ = pieces_.subspan(1)) {
      offset_ -= pieces_.front().iov_len;
    }
  }

 private:
  static constexpr std::size_t kMostAtOnce = 32;

  static std::span<std::byte> bytes_of(const iovec& piece) {
    return {static_cast<std::byte*>(piece.iov_base), piece.iov_len};
  }

  std::span<const iovec> pieces_;
  std::size_t offset_ = 0;  // In the first.
  std::size_t done_ = 0;
  std::size_t remaining_ = 0;
};

}  // namespace weir::posix
