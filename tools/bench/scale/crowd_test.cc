#include "tools/bench/scale/crowd.h"

#include <gmock/gmock.h>

#include <array>

namespace weir::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Crowd, CostsGrowLinearlyAndTheActiveConnectionKeepsItsLatency) {
  const std::vector<Census> censuses = gather_crowd(std::array<std::size_t, 3>{1, 500, 1000});
  ASSERT_EQ(censuses.size(), 3U);
  EXPECT_EQ(censuses.back().connections, 1000U);
  EXPECT_GT(censuses.back().round_trip_from_sleep, censuses.back().round_trip);
  EXPECT_THAT(shortfalls(censuses), testing::IsEmpty());
}

TEST(Crowd, ASquareLawAndASlowerRoundTripFallShort) {
  std::vector<Census> censuses;
  for (const std::size_t count : {1U, 100U, 200U}) {
    censuses.push_back({.connections = count,
                        .set_up = Duration(count),
                        .registered_bytes = count,
                        .resident_bytes = count * count,
                        .round_trip = Duration(500 + count),
                        .round_trip_from_sleep = Duration(9000)});
  }
  EXPECT_THAT(shortfalls(censuses),
              ElementsAre(HasSubstr("200 connections, the round trip is 1.40"),
                          HasSubstr("resident memory for each is 1.99")));
}

}  // namespace
}  // namespace weir::bench
