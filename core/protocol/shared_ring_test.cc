#include "core/protocol/shared_ring.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "core/protocol/shared_ring_test.h"

namespace weir::protocol {
namespace {

constexpr std::size_t kBlock = Cursors::kMostBlockBytes;

TEST(SharedRing, TheSmallestWrapsAndTakesOnlyWhatFits) {
  TwoRings rings(2);
  EXPECT_EQ(write(rings.near, "abc"), 2U);
  EXPECT_EQ(read(rings.far, 1), "a");
  EXPECT_EQ(write(rings.near, "cd"), 1U);
  EXPECT_TRUE(rings.far.reader.refresh() && rings.far.reader.is_full());
  EXPECT_EQ(read(rings.far, 9), "bc");
  EXPECT_FALSE(rings.far.reader.is_full());
}

TEST(SharedRing, APeekFollowsBlocksThatLieOutOfOrder) {
  TwoRings rings(16);
  write(rings.near, "abcde");
  read(rings.far, 3);
  write(rings.near, "fghi");
  std::string seen(9, '.');
  const std::span room = std::as_writable_bytes(std::span(seen));
  Sink sink({&room, 1});
  ASSERT_TRUE(rings.far.reader.refresh());
  rings.far.reader.peek(sink);
  EXPECT_EQ(seen, "defghi...");
}

TEST(SharedRing, AReaderThatKeepsUpCostsOneBlock) {
  TwoRings rings(Cursors::kRingBytes);
  const std::string piece(1024, 'x');
  for (int i = 0; i < 1000; ++i) {
    write(rings.near, piece);
    ASSERT_EQ(read(rings.far, kBlock), piece);
  }
  EXPECT_EQ(rings.memory.backed_bytes, kBlock);
  EXPECT_EQ(rings.budget_used, 0U);
}

TEST(SharedRing, ItGrowsAsFarAsTheBudgetAndShrinksAroundUnreadBytes) {
  TwoRings rings(Cursors::kRingBytes, 3 * kBlock);
  EXPECT_EQ(write(rings.near, std::string(9 * kBlock, 'x')), 5 * kBlock);
  EXPECT_FALSE(rings.near.writer.has_free_block());
  read(rings.far, 5 * kBlock - 10);
  ASSERT_TRUE(rings.near.writer.refresh() && rings.near.writer.can_shrink());
  rings.near.writer.shrink();
  EXPECT_EQ(rings.memory.discarded_bytes, Cursors::kRingBytes - 10);
  EXPECT_EQ(rings.budget_used, 0U);
  EXPECT_FALSE(rings.near.writer.can_shrink());
  EXPECT_EQ(read(rings.far, kBlock), std::string(10, 'x'));
}

TEST(SharedRing, ImpossibleCursorsAreRefused) {
  TwoRings rings(16);
  write(rings.near, "abcd");
  read(rings.far, 2);
  ASSERT_TRUE(rings.near.writer.refresh());
  for (const std::uint64_t read : {1, 5}) {
    rings.nears->cursors.read = read;
    EXPECT_FALSE(rings.near.writer.refresh());
  }
  for (const std::uint64_t written : {3U, 2 + 2 * Cursors::kMostBlocks + 1}) {
    rings.fars->cursors.written = written;
    EXPECT_FALSE(rings.far.reader.refresh());
  }
  rings.nears->cursors.written = 1;
  for (const std::uint32_t block_bytes : {0U, Cursors::kMostBlockBytes + 1}) {
    rings.nears->cursors.block_bytes = block_bytes;
    EXPECT_FALSE(rings.near.reader.refresh());
  }
}

TEST(SharedRing, AnyPlaceLiesInTheRingAndTheBlockSizeIsLoadedOnce) {
  TwoRings rings(Cursors::kRingBytes);
  write(rings.near, std::string(2 * kBlock, 'x'));
  read(rings.far, 1);
  rings.fars->cursors.block_bytes = UINT32_MAX;
  rings.fars->cursors.places[1] = UINT8_MAX;
  write(rings.near, "x");
  read(rings.far, kBlock - 1);
  EXPECT_EQ(rings.far.reader.readable().data(), &rings.fars->ring[Cursors::kRingBytes - kBlock]);
}

TEST(SharedRing, EndsShareAProcessorOnlyIfBothKnowTheirs) {
  TwoRings rings(2);
  EXPECT_FALSE(rings.near.shares_processor(-1));
  EXPECT_FALSE(rings.near.shares_processor(0));
  EXPECT_TRUE(rings.far.shares_processor(0));
  EXPECT_FALSE(rings.far.shares_processor(1));
}

}  // namespace
}  // namespace weir::protocol
