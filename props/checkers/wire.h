// The checkers' own reading of the rsockets wire. It shares no line with core/protocol, so that a
// mistake there cannot cancel itself out here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace weir::props::wire {

// Registered memory as its peer names it. It is also a table entry, in its owner's byte order.
struct Buffer {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t length = 0;

  bool operator==(const Buffer&) const = default;
};
static_assert(sizeof(Buffer) == 16);

struct Message {
  enum Opcode : std::uint32_t { kData = 0, kReturn = 3, kUpdate = 4, kRecall = 5, kControl = 7 };
  enum Control : std::uint32_t { kDisconnect = 0, kShutdown = 2, kReset = 0x100 };

  std::uint32_t bits = 0;

  [[nodiscard]] std::uint32_t opcode() const { return bits >> 29; }
  [[nodiscard]] std::uint32_t value() const { return bits & 0x1fff'ffff; }
  [[nodiscard]] bool takes_credit() const {
    return opcode() == kData || opcode() == kRecall || opcode() == kReturn;
  }
};

// The private data of a connection request or reply.
struct Hello {
  static constexpr std::size_t kBytes = 40;

  std::uint8_t version = 0;
  std::uint16_t credit = 0;
  Buffer table;  // Its length counts slots.
  Buffer first_buffer;
  bool answers_recall = false;

  bool operator==(const Hello&) const = default;
};

template <typename T>
T big_endian(std::span<const std::byte> bytes, std::size_t offset) {
  std::uint64_t value = 0;
  for (const std::byte byte : bytes.subspan(offset, sizeof(T))) {
    value = value << 8 | std::to_integer<std::uint64_t>(byte);
  }
  return static_cast<T>(value);
}

template <typename T>
T host_order(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Private data that is too short reads as version 0.
inline Hello read_hello(std::span<const std::byte> bytes) {
  if (bytes.size() < Hello::kBytes) return {};
  const auto buffer_at = [&](std::size_t offset) {
    return Buffer{big_endian<std::uint64_t>(bytes, offset),
                  big_endian<std::uint32_t>(bytes, offset + 8),
                  big_endian<std::uint32_t>(bytes, offset + 12)};
  };
  return {big_endian<std::uint8_t>(bytes, 0), big_endian<std::uint16_t>(bytes, 2), buffer_at(8),
          buffer_at(24), (big_endian<std::uint8_t>(bytes, 1) & 0x80) != 0};
}

}  // namespace weir::props::wire
