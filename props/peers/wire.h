// The rsockets wire format, written apart from core/protocol so that the two can disagree.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weir::props::peers {

enum Opcode : std::uint32_t {
  kData = 0,
  kWeirReturn = 3,
  kUpdate = 4,
  kWeirRecall = 5,
  kIomap = 6,
  kControl = 7
};
enum ControlValue : std::uint32_t { kDisconnect = 0, kShutdown = 2, kWeirReset = 0x100 };

inline constexpr std::uint32_t kValueMask = (1U << 29) - 1;

constexpr std::uint32_t word_of(std::uint32_t opcode, std::uint32_t value) {
  return opcode << 29 | value;
}

inline void put(std::span<std::byte> place, std::uint64_t value, bool is_big_endian) {
  for (std::size_t i = 0; i < place.size(); ++i, value >>= 8) {
    place[is_big_endian ? place.size() - 1 - i : i] = static_cast<std::byte>(value);
  }
}

inline std::uint64_t get(std::span<const std::byte> place, bool is_big_endian) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < place.size(); ++i) {
    value = value << 8 | static_cast<std::uint8_t>(place[is_big_endian ? i : place.size() - 1 - i]);
  }
  return value;
}

struct Buffer {
  static constexpr std::size_t kBytes = 16;

  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t length = 0;

  static Buffer read(std::span<const std::byte> place, bool is_big_endian) {
    return {get(place.subspan(0, 8), is_big_endian),
            static_cast<std::uint32_t>(get(place.subspan(8, 4), is_big_endian)),
            static_cast<std::uint32_t>(get(place.subspan(12, 4), is_big_endian))};
  }

  void write(std::span<std::byte> place, bool is_big_endian) const {
    put(place.subspan(0, 8), address, is_big_endian);
    put(place.subspan(8, 4), key, is_big_endian);
    put(place.subspan(12, 4), length, is_big_endian);
  }
};

// An offset of 8 bytes, and then a Buffer.
inline constexpr std::size_t kMappingBytes = 24;

// The private data.
struct Hello {
  static constexpr std::uint8_t kBigEndian = 1;
  static constexpr std::uint8_t kHasIomap = 2;
  static constexpr std::uint8_t kAnswersRecall = 0x80;  // Weir's own.

  std::uint8_t version = 1;
  std::uint8_t flags = kHasIomap;
  std::uint16_t credit = 0;
  std::uint32_t reserved = 0;
  std::uint8_t iomap_byte = 0;
  Buffer table{};
  Buffer first_buffer{};

  static Hello read(std::span<const std::byte> data) {
    return {static_cast<std::uint8_t>(data[0]),
            static_cast<std::uint8_t>(data[1]),
            static_cast<std::uint16_t>(get(data.subspan(2, 2), true)),
            static_cast<std::uint32_t>(get(data.subspan(4, 3), true)),
            static_cast<std::uint8_t>(data[7]),
            Buffer::read(data.subspan(8), true),
            Buffer::read(data.subspan(24), true)};
  }

  [[nodiscard]] std::array<std::byte, 40> bytes() const {
    std::array<std::byte, 40> data{std::byte{version}, std::byte{flags}};
    put(std::span(data).subspan(2, 2), credit, true);
    data[7] = std::byte{iomap_byte};
    table.write(std::span(data).subspan(8), true);
    first_buffer.write(std::span(data).subspan(24), true);
    return data;
  }

  [[nodiscard]] bool is_big_endian() const { return (flags & kBigEndian) != 0; }
  [[nodiscard]] std::uint32_t iomap_slots() const {
    return iomap_byte <= 128 ? iomap_byte : (iomap_byte & 0x7fU) * 256;
  }
};

}  // namespace weir::props::peers
