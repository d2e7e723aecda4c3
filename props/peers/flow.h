#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

#include "props/pattern/pattern.h"
#include "props/peers/trial.h"

namespace weir::props::peers {

// One direction of a connection, as the two programs know it. Beside the stream, the sender may
// fill, from its start, a piece of memory that the receiver has mapped.
class Flow {
 public:
  static constexpr std::uint64_t kMappedOffset = 0x1'0000'0007;
  static constexpr std::size_t kMappedBytes = 1500;

  explicit Flow(std::uint32_t stream) : stream_(stream) {}

  [[nodiscard]] std::size_t sent() const { return sent_; }
  [[nodiscard]] std::size_t received() const { return received_; }
  [[nodiscard]] std::size_t mapped_written() const { return mapped_written_; }
  [[nodiscard]] std::size_t mapped_verified() const { return mapped_verified_; }

  [[nodiscard]] std::span<const std::byte> next(std::size_t bytes) const {
    return pattern_at(stream_, sent_, bytes);
  }
  void count_sent(std::size_t bytes) { sent_ += bytes; }

  [[nodiscard]] std::span<const std::byte> next_mapped(std::size_t most_bytes) const {
    return pattern_at(mapped_stream(), mapped_written_,
                      std::min(most_bytes, kMappedBytes - mapped_written_));
  }
  void count_mapped(std::size_t bytes) { promises_.push_back({sent_, mapped_written_ += bytes}); }

  void accept_any_bytes() { accepts_any_bytes_ = true; }

  void check_received(std::span<const std::byte> bytes, std::span<const std::byte> mapped) {
    require(accepts_any_bytes_ || matching_bytes(stream_, received_, bytes) == bytes.size(),
            "a wrong byte was received");
    received_ += bytes.size();
    for (; !promises_.empty() && promises_.front().position < received_; promises_.pop_front()) {
      mapped_verified_ = promises_.front().mapped_bytes;
      require(
          matching_bytes(mapped_stream(), 0, mapped.first(mapped_verified_)) == mapped_verified_,
          "stream bytes overtook a write to mapped memory");
    }
  }

 private:
  // So many mapped bytes have landed once the stream's byte at `position` has.
  struct Promise {
    std::size_t position;
    std::size_t mapped_bytes;
  };

  [[nodiscard]] std::uint32_t mapped_stream() const { return stream_ + 100; }

  std::uint32_t stream_;
  std::size_t sent_ = 0;
  std::size_t received_ = 0;
  std::size_t mapped_written_ = 0;
  std::size_t mapped_verified_ = 0;
  std::deque<Promise> promises_;
  bool accepts_any_bytes_ = false;
};

}  // namespace weir::props::peers
