#include <gtest/gtest.h>

#include <array>

#include <string>
#include <vector>

#include "core/protocol/cursor.h"
#include "core/protocol/peer_buffers.h"
#include "core/protocol/peer_mappings.h"
#include "core/protocol/receive_ring.h"
#include "core/protocol/send_ring.h"

namespace weir::protocol {
namespace {

class SendRingTest : public testing::Test {
 protected:
  void pass_through(std::uint32_t bytes) {
    ring_.commit(bytes);
    ring_.post(bytes);
    ring_.release_to(ring_.position());
  }

  std::array<std::byte, 7> memory_{};
  SendRing ring_{{memory_.data(), 7, 42}};
};

TEST_F(SendRingTest, CutsEveryRunAtItsEnd) {
  pass_through(5);
  EXPECT_EQ(ring_.free(), 7U);
  EXPECT_EQ(ring_.writable().size(), 2U);
  ring_.commit(2);
  EXPECT_EQ(ring_.writable().data(), memory_.data());
  ring_.commit(3);

  EXPECT_EQ(ring_.postable().data, &memory_[5]);
  EXPECT_EQ(ring_.postable().length, 2U);
  EXPECT_TRUE(ring_.post(2));
  EXPECT_EQ(ring_.postable().data, memory_.data());
  EXPECT_FALSE(ring_.post(3));
}

TEST_F(SendRingTest, GivesBackOnlyWhatWasReleased) {
  ring_.commit(7);
  ring_.post(3);
  const std::uint32_t first = ring_.position();
  ring_.post(4);
  EXPECT_TRUE(ring_.writable().empty());
  ring_.release_to(first);
  EXPECT_EQ(ring_.writable().size(), 3U);
}

TEST_F(SendRingTest, DropsOnlyHeldBytes) {
  ring_.commit(6);
  ring_.post(2);
  ring_.drop_held();
  EXPECT_EQ(ring_.used(), 2U);
  EXPECT_EQ(ring_.writable().data(), &memory_[2]);
}

TEST_F(SendRingTest, MovesToAnotherBufferWhenEmpty) {
  pass_through(5);
  const std::uint32_t old_position = ring_.position();
  std::array<std::byte, 20> larger{};
  ring_.move_to({larger.data(), 20, 43});
  ring_.commit(20);
  ring_.release_to(old_position);
  EXPECT_EQ(ring_.postable().data, larger.data());
  EXPECT_EQ(ring_.postable().key, 43U);
  EXPECT_EQ(ring_.free(), 0U);
}

TEST_F(SendRingTest, TakesWrappedHeldBytesAlongAndLeavesPostedOnes) {
  memory_ = {std::byte{3}, {}, {}, {}, {}, std::byte{1}, std::byte{2}};
  pass_through(3);
  ring_.commit(4);
  ring_.post(2);
  ring_.commit(1);
  std::array<std::byte, 8> larger{};
  ring_.move_to({larger.data(), 8, 43});
  EXPECT_EQ(larger, (std::array<std::byte, 8>{std::byte{1}, std::byte{2}, std::byte{3}}));
  EXPECT_EQ(ring_.writable().data(), &larger[3]);
  EXPECT_TRUE(ring_.uses_old_buffer());
  ring_.release_to(ring_.position());
  EXPECT_FALSE(ring_.uses_old_buffer());
}

TEST_F(SendRingTest, RefusesToReleaseWhatWasNotPosted) {
  ring_.commit(3);
  EXPECT_DEATH(ring_.release_to(1), "posted_ - released_");
}

TEST(SendRing, SurvivesTheWrapOfItsCountsAtAnOddSize) {
  constexpr std::uint32_t kSize = (1U << 20) + 1;
  std::vector<std::byte> memory(kSize);
  SendRing ring({memory.data(), kSize, 0});
  for (int lap = 0; lap < 5000; ++lap) {
    ASSERT_EQ(ring.writable().data(), memory.data());
    ring.commit(kSize);
    ASSERT_TRUE(ring.post(kSize));
    ring.release_to(ring.position());
  }
  EXPECT_EQ(ring.free(), kSize);
}

struct Supply final : ReceiveSupply {
  void on_restart() override {}
  std::optional<ExposedBuffer> next_buffer(std::size_t, std::size_t, bool was_tight) override {
    heard_tight = was_tight;
    return offer;
  }

  std::optional<ExposedBuffer> offer;
  bool heard_tight = false;
};

class ReceiveRingTest : public testing::Test {
 protected:
  std::array<std::byte, 5> memory_{};
  ReceiveRing ring_{{memory_, 9}};
};

TEST_F(ReceiveRingTest, TheHalvesOfAnOddRingCoverItExactly) {
  EXPECT_EQ(ring_.advertise(), (ExposedBuffer{std::span(memory_).first(3), 9}.entry()));
  EXPECT_EQ(ring_.advertise(), (ExposedBuffer{std::span(memory_).last(2), 9}.entry()));
  EXPECT_FALSE(ring_.can_advertise());
}

TEST_F(ReceiveRingTest, RefusesCountsThatFitNoAdvertisedBuffer) {
  EXPECT_FALSE(ring_.arrive(1));
  ring_.advertise();
  EXPECT_FALSE(ring_.arrive(0));
  EXPECT_FALSE(ring_.arrive(4));
  EXPECT_TRUE(ring_.arrive(3));
  EXPECT_FALSE(ring_.arrive(1));
  EXPECT_EQ(ring_.unread(), 3U);
}

TEST_F(ReceiveRingTest, ABufferIsAdvertisedAgainOnlyWhenFilledAndRead) {
  const Entry first = ring_.advertise();
  ring_.advertise();
  ASSERT_TRUE(ring_.arrive(2));
  ring_.consume(2);
  EXPECT_FALSE(ring_.can_advertise());

  ASSERT_TRUE(ring_.arrive(1) && ring_.arrive(1));
  EXPECT_EQ(ring_.readable().data(), &memory_[2]);
  EXPECT_EQ(ring_.readable_next().size(), 1U);
  ring_.consume(1);
  EXPECT_EQ(ring_.advertise(), first);
  EXPECT_EQ(ring_.readable().data(), &memory_[3]);
}

TEST_F(ReceiveRingTest, TakesABufferOfAnotherSize) {
  ring_.advertise();
  std::array<std::byte, 30> larger{};
  Supply supply;
  supply.offer = {larger, 10};
  EXPECT_EQ(ring_.advertise(&supply), (ExposedBuffer{larger, 10}.entry()));
  ASSERT_TRUE(ring_.arrive(3) && ring_.arrive(30));
  ring_.consume(3);
  EXPECT_EQ(ring_.readable().size(), 30U);
}

TEST_F(ReceiveRingTest, TellsItsSupplyWhetherABufferHeldThePeerBack) {
  Supply supply;
  ring_.advertise();
  ring_.advertise();
  ASSERT_TRUE(ring_.arrive(1) && ring_.arrive(1) && ring_.arrive(1));
  ring_.consume(3);
  ring_.advertise(&supply);
  EXPECT_FALSE(supply.heard_tight);
  ASSERT_TRUE(ring_.arrive(2));
  ring_.consume(2);
  ring_.advertise(&supply);
  EXPECT_TRUE(supply.heard_tight);
}

class PeerBuffersTest : public testing::Test {
 protected:
  void write_slot(std::size_t slot, Entry entry) {
    std::ranges::copy(entry.encode(std::endian::native), &table_[slot * Entry::kBytes]);
  }

  std::array<std::byte, PeerBuffers::kTableBytes> table_{};
  PeerBuffers buffers_{table_};
};

TEST_F(PeerBuffersTest, AreFilledInOrderToTheLastByte) {
  ASSERT_TRUE(buffers_.add({100, 1, 3}) && buffers_.add({500, 2, 1}));
  EXPECT_EQ(buffers_.take(2).address, 100U);
  EXPECT_EQ(buffers_.room(), 1U);
  EXPECT_EQ(buffers_.take(1).address, 102U);
  EXPECT_EQ(buffers_.take(1).key, 2U);
  EXPECT_EQ(buffers_.room(), 0U);
}

TEST_F(PeerBuffersTest, AnEntryIsCopiedSoThePeerCannotChangeIt) {
  ASSERT_TRUE(buffers_.add({100, 1, 1}));
  write_slot(1, {500, 2, 8});
  EXPECT_TRUE(buffers_.table_shows_entry());
  ASSERT_TRUE(buffers_.add_from_table());
  write_slot(1, {900, 3, 99});
  buffers_.take(1);
  EXPECT_EQ(buffers_.room(), 8U);
  EXPECT_FALSE(buffers_.table_shows_entry());
}

TEST_F(PeerBuffersTest, RefuseAnEmptyEntryAndAThird) {
  EXPECT_FALSE(buffers_.add_from_table());
  ASSERT_TRUE(buffers_.add({100, 1, 3}) && buffers_.add({500, 2, 1}));
  EXPECT_FALSE(buffers_.add({900, 3, 1}));
}

TEST(PeerTable, GoesRoundTheOwnersSlotsFromTheSecond) {
  PeerTable table(Greeting{std::endian::big, 1, {1000, 7, 3}, {}, 2});
  for (const std::uint64_t address : {1016U, 1032U, 1000U, 1016U}) {
    EXPECT_EQ(table.take_slot().address, address);
  }
  EXPECT_EQ(table.iomap_slot(1).address, 1000U + 3 * 16 + 24);
}

TEST(PeerMappings, FindTheRestOfTheMappingThatHoldsAnOffset) {
  const auto table = Mapping{50, {1000, 7, 10}}.encode(std::endian::native);
  std::array<Mapping, 1> copies{};
  PeerMappings mappings(table, copies);
  EXPECT_EQ(mappings.find(50), Entry{});
  EXPECT_FALSE(mappings.add_from_table(1));
  ASSERT_TRUE(mappings.add_from_table(0));
  EXPECT_EQ(mappings.find(59), (Entry{1009, 7, 1}));
  EXPECT_EQ(mappings.find(49), Entry{});
  EXPECT_EQ(mappings.find(60), Entry{});
}

TEST(Cursor, CrossesPiecesAndSkipsEmptyOnes) {
  const auto text = std::as_bytes(std::span("abcde", 5));
  const std::array<std::span<const std::byte>, 4> pieces{{{}, text.first(2), {}, text.last(3)}};
  Source source(pieces);
  std::string out(3, '?');
  EXPECT_EQ(source.copy_to(std::as_writable_bytes(std::span(out))), 3U);
  EXPECT_EQ(out, "abc");
  EXPECT_EQ(source.copy_to(std::as_writable_bytes(std::span(out))), 2U);
  EXPECT_EQ(out, "dec");
  EXPECT_EQ(source.done(), 5U);
}

}  // namespace
}  // namespace weir::protocol
