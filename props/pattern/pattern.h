// The bytes that tests and benchmarks send, in which a lost, repeated or misplaced byte shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/transport/assert.h"

namespace weir::props {

// A prime, so that no ring's size divides it and stale bytes never pass for fresh ones.
inline constexpr std::uint32_t kPatternPeriod = 262'139;

// An endless run of random bytes. They lie in one table, so sending them takes no fill and checking
// them is one memcmp.
class Pattern {
 public:
  // Only a protocol that has its own values for these should change them.
  struct Shape {
    std::uint32_t period;
    std::uint8_t least_byte;
  };

  // Pieces may be up to `longest` bytes. No byte is zero, which is what untouched memory holds.
  explicit Pattern(std::size_t longest, Shape shape = {kPatternPeriod, 1});

  [[nodiscard]] std::span<const std::byte> at(std::uint64_t offset, std::size_t length) const {
    WEIR_ASSERT(period_ + length <= table_.size());
    return {&table_[offset < period_ ? offset : offset % period_], length};
  }

  // A period, and then the longest piece.
  [[nodiscard]] std::vector<std::byte> table() && { return std::move(table_); }

 private:
  std::size_t period_;
  std::vector<std::byte> table_;
};

// Numbered streams are one shared Pattern, each from another place in it.

// A stream's bytes from `offset` on. `length` is at most the period.
std::span<const std::byte> pattern_at(std::uint64_t stream, std::uint64_t offset,
                                      std::size_t length);

// A copy of a stream's first bytes, of any length.
std::vector<std::byte> pattern(std::size_t length, std::uint64_t stream = 0);

// How many leading `bytes`, of any length, are that stream's from `offset` on.
std::size_t matching_bytes(std::uint64_t stream, std::uint64_t offset,
                           std::span<const std::byte> bytes);

}  // namespace weir::props
