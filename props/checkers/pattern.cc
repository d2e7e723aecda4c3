#include "props/checkers/pattern.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "core/transport/assert.h"

namespace weir::props {
namespace {

std::vector<std::byte> two_periods() {
  std::vector<std::byte> table(std::size_t{2} * kPatternPeriod);
  std::minstd_rand random;
  for (std::size_t i = 0; i < kPatternPeriod; ++i) {
    // Never zero, which is what memory holds before anything is written to it.
    table[i] = table[i + kPatternPeriod] = static_cast<std::byte>(1 + random() % 255);
  }
  return table;
}

}  // namespace

std::span<const std::byte> pattern(std::uint32_t stream, std::uint64_t offset, std::size_t length) {
  static const std::vector<std::byte> table = two_periods();
  WEIR_ASSERT(length <= kPatternPeriod);
  return {&table[(stream * std::uint64_t{40'009} + offset) % kPatternPeriod], length};
}

std::size_t matching_bytes(std::uint32_t stream, std::uint64_t offset,
                           std::span<const std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += kPatternPeriod) {
    const auto part =
        bytes.subspan(done, std::min<std::size_t>(bytes.size() - done, kPatternPeriod));
    const auto expected = pattern(stream, offset + done, part.size());
    if (std::memcmp(part.data(), expected.data(), part.size()) != 0) {
      return done +
             static_cast<std::size_t>(std::ranges::mismatch(part, expected).in1 - part.begin());
    }
  }
  return bytes.size();
}

}  // namespace weir::props
