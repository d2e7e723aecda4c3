#include "props/pattern/pattern.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace weir::props {
namespace {

TEST(Pattern, EveryWayToAskGivesTheSameBytesAndNoneIsZero) {
  const std::vector<std::byte> bytes = pattern(2 * kPatternPeriod + 100, 3);
  EXPECT_EQ(matching_bytes(3, 0, bytes), bytes.size());
  EXPECT_TRUE(std::ranges::equal(pattern_at(3, kPatternPeriod - 50, 100),
                                 std::span(bytes).subspan(kPatternPeriod - 50, 100)));
  EXPECT_EQ(matching_bytes(0, 7, Pattern(bytes.size()).at(7, bytes.size())), bytes.size());
  EXPECT_EQ(std::ranges::count(bytes, std::byte{0}), 0);
}

TEST(Pattern, EightBytesFitNowhereElseAndInNoOtherStream) {
  const std::vector<std::byte> bytes = pattern(8);
  for (std::uint32_t shift = 1; shift < kPatternPeriod; ++shift) {
    ASSERT_LT(matching_bytes(0, shift, bytes), 8U) << shift;
    ASSERT_LT(matching_bytes(shift, 0, bytes), 8U) << shift;
  }
}

TEST(Pattern, TheFirstWrongByteIsFoundBeyondThePeriod) {
  std::vector<std::byte> bytes = pattern(kPatternPeriod + 100);
  bytes[kPatternPeriod + 10] ^= std::byte{1};
  EXPECT_EQ(matching_bytes(0, 0, bytes), kPatternPeriod + 10);
}

}  // namespace
}  // namespace weir::props
