#include "backends/sim/rig.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "sim/random.h"

namespace weir::sim {
namespace {

using End = Rig::End;
using transport::fenced;

void idle(End& /*end*/) {}

std::uint64_t word_at(const End& end, std::size_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, &end.memory()[offset], sizeof word);
  return word;
}

void await(End& end, std::size_t count) {
  for (std::size_t done = 0; done < count;) done += end.spin().size();
}

bool posts_empty_write_by_blueflame(const Profile& profile) {
  Rig rig({.simulation = {.profile = profile}});
  rig.server().post_receives(1);
  rig.run(
      [](End& end) {
        end.post(transport::WriteWithImm{0, {}, 0, true});
        await(end, 1);
      },
      idle);
  return rig.simulation().counters().blueflame_posts == 1;
}

TEST(Rig, Mlx4TakesAWriteWithNoDataByBlueFlameUnlessThatCaseIsOff) {
  Profile profile = Profile::named("connectx-3");
  EXPECT_TRUE(posts_empty_write_by_blueflame(profile));
  profile.driver.blueflame_without_data = false;
  EXPECT_FALSE(posts_empty_write_by_blueflame(profile));
}

TEST(Rig, TwoScatterEntriesArriveAsOneMessage) {
  Rig rig({});
  std::ranges::fill(rig.client().memory().subspan(9000, 1500), std::byte{1});
  std::ranges::fill(rig.client().memory().first(700), std::byte{2});
  rig.server().post_receives(1);
  rig.run(
      [](End& end) {
        end.post_gathered({0, end.remote(0), 0, true}, end.local(9000, 1500), end.local(0, 700));
        await(end, 1);
      },
      idle);

  std::vector<std::byte> expected(1500, std::byte{1});
  expected.resize(2200, std::byte{2});
  expected.resize(2201);
  EXPECT_TRUE(std::ranges::equal(rig.server().memory().first(2201), expected));
}

TEST(Rig, TheFetchDepthBoundsTheReadsInFlight) {
  const auto time_for_eight = [](std::uint32_t depth) {
    Rig rig({.sizes = {.send_depth = 16, .receive_depth = 1, .fetch_depth = depth}});
    Picoseconds time = 0;
    rig.run(
        [&](End& end) {
          const Picoseconds start = end.now();
          transport::ReliableBatch batch = end.batch();
          for (int i = 0; i < 8; ++i)
            batch.add(transport::Read{0, end.remote(0), true}, end.local(0, 8));
          EXPECT_TRUE(batch.commit());
          await(end, 8);
          time = end.now() - start;
        },
        idle);
    return static_cast<double>(time);
  };
  // Each halving adds twice as many round trips as the one before.
  EXPECT_NEAR((time_for_eight(1) - time_for_eight(2)) / (time_for_eight(2) - time_for_eight(4)), 2,
              0.2);
}

// Each round writes, reads that back, adds one, and sends on what it read behind a fence.
void check_fetches(std::uint64_t seed, const Adversity& adversity, Counters& total) {
  constexpr std::size_t kRounds = 12;
  constexpr std::size_t kBytes = 2500;
  constexpr std::size_t kWords = 0;
  constexpr std::size_t kSource = 4096;
  constexpr std::size_t kEcho = 65536;

  Rig rig({.simulation = {.seed = seed},
           .sizes = {.send_depth = 64, .receive_depth = 1, .fetch_depth = 1U << seed % 4},
           .memory_bytes = 2 * kEcho});
  rig.simulation().set_adversity(adversity);
  Random random(seed);
  const auto source = rig.client().memory().subspan(kSource, kRounds * kBytes);
  for (std::byte& byte : source) byte = static_cast<std::byte>(random.next());

  rig.run(
      [](End& end) {
        for (std::size_t round = 0; round < kRounds; ++round) {
          const std::size_t at = round * kBytes;
          end.post(transport::Write{0, end.remote(kSource + at)}, end.local(kSource + at, kBytes));
          end.post(transport::Read{0, end.remote(kSource + at)}, end.local(kEcho + at, kBytes));
          end.post(transport::FetchAdd{0, end.remote(kWords), 1}, end.local(kWords + 8 * round, 8));
          const transport::Write echo{0, end.remote(kEcho + at)};
          if (round % 3 == 2) {
            end.post(fenced(transport::Write{0, end.remote(kEcho + at - 2 * kBytes)}),
                     end.local(kEcho + at - 2 * kBytes, 2 * kBytes));
            end.post(echo, end.local(kEcho + at, kBytes));
          }
        }
        end.post(transport::Read{0, end.remote(kWords), true}, end.local(kWords + 8 * kRounds, 8));
        await(end, 1);
      },
      idle);

  for (std::size_t round = 0; round <= kRounds; ++round) {
    ASSERT_EQ(word_at(rig.client(), kWords + 8 * round), round);
  }
  ASSERT_TRUE(std::ranges::equal(rig.server().memory().subspan(kEcho, source.size()), source));
  total += rig.simulation().counters();
}

TEST(Rig, FetchesRunOnceAndInOrderWhateverTheAdversaryDoes) {
  Adversity worst;
  for (const Freedom& freedom : kFreedoms) worst.*freedom.rate = Adversity::kAlways;
  Counters total;
  for (std::uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    check_fetches(seed, seed < 8 ? worst : Adversity::draw(seed), total);
  }
  EXPECT_GT(total.retransmissions, 0U);
  EXPECT_GT(total.duplicates, 0U);
}

}  // namespace
}  // namespace weir::sim
