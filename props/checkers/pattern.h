#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace weir::props {

// A prime, so that no ring's size divides it and stale bytes never pass for fresh ones.
inline constexpr std::uint32_t kPatternPeriod = 262'139;

// The bytes of test stream number `stream` from `offset` on. They lie in one constant table, so
// sending them takes no fill and checking them is one memcmp. `length` is at most the period.
std::span<const std::byte> pattern(std::uint32_t stream, std::uint64_t offset, std::size_t length);

// How many leading `bytes`, of any length, are that stream's from `offset` on.
std::size_t matching_bytes(std::uint32_t stream, std::uint64_t offset,
                           std::span<const std::byte> bytes);

}  // namespace weir::props
