#include "core/protocol/wire.h"

#include <gtest/gtest.h>

#include <vector>

namespace weir::protocol {
namespace {

template <std::size_t Size>
std::vector<int> numbers(const std::array<std::byte, Size>& bytes) {
  std::vector<int> result;
  result.reserve(Size);
  for (const std::byte byte : bytes) result.push_back(std::to_integer<int>(byte));
  return result;
}

constexpr Entry kEntry{0x0102030405060708, 0x11121314, 0x21222324};
constexpr Greeting kGreeting{std::endian::little, 384, {0x1000, 0x77, 2}, kEntry, 512};

TEST(Wire, AMessageIsAnOpcodeOverAValue) {
  EXPECT_EQ((Message{Opcode::kData, Message::kMaxValue}.encode()), 0x1fff'ffffU);
  EXPECT_EQ((Message{Opcode::kUpdate, 0x1'0002}.encode()), 0x8001'0002U);
  EXPECT_EQ(Message::decode(0xe000'0002).opcode, Opcode::kControl);
  EXPECT_EQ(Message::decode(0xe000'0002).value, 2U);
}

TEST(Wire, AnEntryIsInItsOwnersByteOrder) {
  EXPECT_EQ(numbers(kEntry.encode(std::endian::big)),
            (std::vector{1, 2, 3, 4, 5, 6, 7, 8, 0x11, 0x12, 0x13, 0x14, 0x21, 0x22, 0x23, 0x24}));
  EXPECT_EQ(numbers(kEntry.encode(std::endian::little)),
            (std::vector{8, 7, 6, 5, 4, 3, 2, 1, 0x14, 0x13, 0x12, 0x11, 0x24, 0x23, 0x22, 0x21}));
  EXPECT_EQ(Entry::decode(kEntry.encode(std::endian::big), std::endian::big), kEntry);
}

TEST(Wire, AMappingIsAnOffsetBeforeAnEntry) {
  const Mapping mapping{0x99, kEntry};
  const auto bytes = mapping.encode(std::endian::big);
  EXPECT_EQ(numbers(bytes)[7], 0x99);
  EXPECT_EQ(numbers(bytes)[8], 1);
  EXPECT_EQ(Mapping::decode(bytes, std::endian::big), mapping);
}

TEST(Wire, AGreetingIsBigEndian) {
  EXPECT_EQ(numbers(kGreeting.encode()),
            (std::vector{1,    2,    1,    0x80, 0,    0,    0,    0x82,  //
                         0,    0,    0,    0,    0,    0,    0x10, 0,     //
                         0,    0,    0,    0x77, 0,    0,    0,    2,     //
                         1,    2,    3,    4,    5,    6,    7,    8,     //
                         0x11, 0x12, 0x13, 0x14, 0x21, 0x22, 0x23, 0x24}));
  EXPECT_EQ(Greeting::decode(kGreeting.encode()).value(), kGreeting);
}

TEST(Wire, AGreetingTellsItsHostsByteOrder) {
  Greeting big = kGreeting;
  big.byte_order = std::endian::big;
  EXPECT_EQ(numbers(big.encode())[1], 3);
  EXPECT_EQ(Greeting::decode(big.encode()).value(), big);
}

TEST(Wire, IomapSlotsAreRoundedDownToWhatOneByteHolds) {
  EXPECT_EQ(expressible_iomap_slots(128), 128U);
  EXPECT_EQ(expressible_iomap_slots(255), 128U);
  EXPECT_EQ(expressible_iomap_slots(600), 512U);
  EXPECT_EQ(expressible_iomap_slots(1'000'000), 127U * 256);
}

TEST(Wire, AGreetingOfAnotherVersionOrLengthIsNotSupported) {
  auto bytes = kGreeting.encode();
  EXPECT_EQ(Greeting::decode(std::span(bytes).first(39)).error().code(), std::errc::not_supported);
  bytes[0] = std::byte{2};
  EXPECT_EQ(Greeting::decode(bytes).error().code(), std::errc::not_supported);
}

TEST(Wire, AGreetingThatNoStreamCouldRunOnIsRefused) {
  std::vector<Greeting> bad(4, kGreeting);
  bad[0].credit = 0;
  bad[1].table.length = 1;
  bad[2].first_buffer.length = 0;
  bad[3].first_buffer.address = UINT64_MAX - 1;
  for (const Greeting& greeting : bad) {
    EXPECT_EQ(Greeting::decode(greeting.encode()).error().code(), std::errc::protocol_error);
  }
}

}  // namespace
}  // namespace weir::protocol
