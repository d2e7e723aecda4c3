#include "core/protocol/wire.h"

#include <algorithm>

#include "core/protocol/errors.h"

namespace weir::protocol {
namespace {

constexpr std::byte kVersion{1};
constexpr std::byte kBigEndianFlag{0x01};
constexpr std::byte kIomapFlag{0x02};
constexpr std::byte kRecallFlag{0x80};  // Far from the bits that rsockets would take next.

constexpr std::size_t kCreditOffset = 2;
constexpr std::size_t kIomapOffset = 7;
constexpr std::size_t kTableOffset = 8;
constexpr std::size_t kFirstBufferOffset = 24;

template <typename Integer>
void store(Integer value, std::byte* place, std::endian order) {
  auto bytes = std::bit_cast<std::array<std::byte, sizeof value>>(value);
  if (order != std::endian::native) std::ranges::reverse(bytes);
  std::ranges::copy(bytes, place);
}

template <typename Integer>
Integer load(const std::byte* place, std::endian order) {
  std::array<std::byte, sizeof(Integer)> bytes;
  std::copy_n(place, bytes.size(), bytes.begin());
  if (order != std::endian::native) std::ranges::reverse(bytes);
  return std::bit_cast<Integer>(bytes);
}

// One byte counts up to 128 slots singly, and more in 256s.
std::byte encode_slots(std::uint32_t slots) {
  if (slots < 256) return static_cast<std::byte>(std::min(slots, 128U));
  return static_cast<std::byte>(0x80 | std::min(slots / 256, 0x7fU));
}

std::uint32_t decode_slots(std::byte byte) {
  const auto value = std::to_integer<std::uint32_t>(byte);
  return value <= 128 ? value : (value & 0x7f) * 256;
}

}  // namespace

Entry Entry::decode(std::span<const std::byte, kBytes> bytes, std::endian order) {
  return {load<std::uint64_t>(bytes.data(), order), load<std::uint32_t>(&bytes[8], order),
          load<std::uint32_t>(&bytes[12], order)};
}

std::array<std::byte, Entry::kBytes> Entry::encode(std::endian order) const {
  std::array<std::byte, kBytes> bytes;
  store(address, bytes.data(), order);
  store(key, &bytes[8], order);
  store(length, &bytes[12], order);
  return bytes;
}

Mapping Mapping::decode(std::span<const std::byte, kBytes> bytes, std::endian order) {
  return {load<std::uint64_t>(bytes.data(), order), Entry::decode(bytes.subspan<8>(), order)};
}

std::array<std::byte, Mapping::kBytes> Mapping::encode(std::endian order) const {
  std::array<std::byte, kBytes> bytes;
  store(offset, bytes.data(), order);
  std::ranges::copy(memory.encode(order), &bytes[8]);
  return bytes;
}

std::uint32_t expressible_iomap_slots(std::uint32_t wanted) {
  return decode_slots(encode_slots(wanted));
}

Result<Greeting> Greeting::decode(std::span<const std::byte> bytes) {
  if (bytes.size() < kBytes || bytes[0] != kVersion) return kUnknownVersion;

  const bool is_big = (bytes[1] & kBigEndianFlag) != std::byte{};
  const Greeting greeting{
      is_big ? std::endian::big : std::endian::little,
      load<std::uint16_t>(&bytes[kCreditOffset], std::endian::big),
      Entry::decode(bytes.subspan<kTableOffset, Entry::kBytes>(), std::endian::big),
      Entry::decode(bytes.subspan<kFirstBufferOffset, Entry::kBytes>(), std::endian::big),
      (bytes[1] & kIomapFlag) != std::byte{} ? decode_slots(bytes[kIomapOffset]) : 0,
      (bytes[1] & kRecallFlag) != std::byte{}};
  if (greeting.credit == 0 || greeting.table.length < kMinTableSlots ||
      !greeting.first_buffer.is_usable()) {
    return kBadGreeting;
  }
  return greeting;
}

std::array<std::byte, Greeting::kBytes> Greeting::encode() const {
  std::array<std::byte, kBytes> bytes{kVersion, kIomapFlag};
  if (byte_order == std::endian::big) bytes[1] |= kBigEndianFlag;
  if (answers_recalls) bytes[1] |= kRecallFlag;
  store(credit, &bytes[kCreditOffset], std::endian::big);
  bytes[kIomapOffset] = encode_slots(iomap_slots);
  std::ranges::copy(table.encode(std::endian::big), &bytes[kTableOffset]);
  std::ranges::copy(first_buffer.encode(std::endian::big), &bytes[kFirstBufferOffset]);
  return bytes;
}

}  // namespace weir::protocol
