// The bytes of the rsockets stream protocol, which docs/protocol.md describes.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "weir/result.h"

namespace weir::protocol {

enum class Opcode : std::uint8_t {
  kData = 0,     // The value counts the bytes that were written.
  kIgnored = 2,  // Reserved by rsockets, which skips it. In shared memory, a wake-up.
  kReturn = 3,   // Weir's own: the answer to kRecall. The value is 1 if the buffers are given back.
  kUpdate = 4,   // The value's low 16 bits are the new credit limit.
  kRecall = 5,   // Weir's own: asks for all advertised buffers back. The value is their room.
  kIomap = 6,    // The value is the slot of the mapping that was written.
  kControl = 7,
};

enum class Control : std::uint32_t {
  kDisconnect = 0,  // Ends both directions.
  kShutdown = 2,    // Ends the sender's direction.
  kReset = 0x100,   // Weir's own: the end that follows is not a clean one. rsockets skips it.
};

// The 32 bits that announce a write.
struct Message {
  static constexpr int kValueBits = 29;
  static constexpr std::uint32_t kMaxValue = (1U << kValueBits) - 1;

  // An iWARP completion does not tell whether an UPDATE brought an entry, and the table may show
  // the next one half written. So there Weir says which it is, in bits that rsockets drops.
  static constexpr std::uint32_t kWithEntry = 1U << 28;
  static constexpr std::uint32_t kWithoutEntry = 1U << 27;

  // rsockets spends credit on the IOMAPs that it sends, yet returns none for those that it gets. So
  // Weir's take none, and say so.
  static constexpr std::uint32_t kWithoutCredit = 1U << 28;

  Opcode opcode;
  std::uint32_t value;

  static constexpr Message decode(std::uint32_t bits) {
    return {static_cast<Opcode>(bits >> kValueBits), bits & kMaxValue};
  }
  [[nodiscard]] constexpr std::uint32_t encode() const {
    return static_cast<std::uint32_t>(opcode) << kValueBits | value;
  }
};

// Memory that one end lets the other write.
struct Entry {
  static constexpr std::size_t kBytes = 16;

  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t length = 0;

  // In a buffer table, `order` is that of the table's owner.
  static Entry decode(std::span<const std::byte, kBytes> bytes, std::endian order);
  [[nodiscard]] std::array<std::byte, kBytes> encode(std::endian order) const;

  [[nodiscard]] bool is_usable() const { return length != 0 && address + length > address; }

  bool operator==(const Entry&) const = default;
};

// An entry of the iomap table: memory that the other end addresses by offset.
struct Mapping {
  static constexpr std::size_t kBytes = 24;

  std::uint64_t offset = 0;
  Entry memory;

  static Mapping decode(std::span<const std::byte, kBytes> bytes, std::endian order);
  [[nodiscard]] std::array<std::byte, kBytes> encode(std::endian order) const;

  bool operator==(const Mapping&) const = default;
};

// The most iomap slots, up to `wanted`, that a greeting can state.
std::uint32_t expressible_iomap_slots(std::uint32_t wanted);

// The private data of a connection request, and of its reply.
struct Greeting {
  static constexpr std::size_t kBytes = 40;
  static constexpr std::uint32_t kMinTableSlots = 2;

  std::endian byte_order = std::endian::native;
  std::uint16_t credit = 0;
  Entry table;  // Where the other end advertises its buffers. The length counts slots.
  Entry first_buffer;
  std::uint32_t iomap_slots = 0;  // They follow the table's own, under the same key.
  bool answers_recalls = false;

  // Refuses one that no stream could be run on.
  static Result<Greeting> decode(std::span<const std::byte> bytes);
  [[nodiscard]] std::array<std::byte, kBytes> encode() const;

  bool operator==(const Greeting&) const = default;
};

}  // namespace weir::protocol
