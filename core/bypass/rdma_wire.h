// The bytes of a bypass on RDMA, which docs/protocol.md describes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/protocol/switch_notices.h"

namespace weir::bypass::wire {

inline constexpr std::uint8_t kVersion = 1;

using Nonce = std::array<std::byte, 16>;
using Tag = std::array<std::byte, 16>;

// The private data of a request, a reply or a refusal.
struct Greeting {
  static constexpr std::size_t kBytes = 40;

  enum class Kind : std::uint8_t {
    kDial,
    kRedial,
    kAnswer,
    // The refusals. They carry no proof.
    kUnknownConnection,
    kOtherVersion,
    kWrongKey,
    kNoLockedMemory,
    kDeviceFailed,
  };

  std::uint8_t version = kVersion;  // If it is another, the rest means nothing.
  Kind kind{};
  std::uint16_t port = 0;  // The dialler's, on TCP.
  Nonce nonce{};
  Tag tag{};

  static std::optional<Greeting> decode(std::span<const std::byte> bytes);
  [[nodiscard]] std::array<std::byte, kBytes> encode() const;
  bool operator==(const Greeting&) const = default;
};

// Every send has this size, and so has every receive's buffer.
inline constexpr std::size_t kMessageBytes = 64;
using Message = std::array<std::byte, kMessageBytes>;
using MessageView = std::span<const std::byte, kMessageBytes>;

// Each end's first message on a queue pair.
struct Hello {
  static constexpr std::uint32_t kMaxRingBytes = 1U << 29;
  static constexpr std::uint16_t kMinCredits = 8;
  static constexpr std::uint16_t kMaxCredits = 1023;

  std::uint64_t ring_address = 0;
  std::uint32_t ring_key = 0;
  std::uint32_t ring_bytes = 0;  // None means that it has no locked memory, and gives up.
  std::uint64_t received = 0;    // On earlier queue pairs.
  std::uint16_t credits = kMinCredits;
  Tag tag{};

  static std::optional<Hello> decode(MessageView bytes);
  [[nodiscard]] Message encode() const;
  bool operator==(const Hello&) const = default;
};

// Every later send: all that an end has to say of both directions.
struct Notice {
  protocol::SenderNotice sender{};  // Its count is that of the writes before this.
  protocol::ReaderNotice reader{};
  std::uint64_t received = 0;
  std::uint16_t credits = 0;  // That it gives back.
  bool is_goodbye = false;

  static std::optional<Notice> decode(MessageView bytes);
  [[nodiscard]] Message encode() const;
  bool operator==(const Notice&) const = default;
};

// The immediate of a write of stream bytes: what it gives back to the other direction.
struct Returns {
  static constexpr int kRoomBits = 22;
  static constexpr std::uint32_t kMaxRoom = (1U << kRoomBits) - 1;

  std::uint32_t credits;
  std::uint32_t room;

  static constexpr Returns decode(std::uint32_t bits) {
    return {bits >> kRoomBits, bits & kMaxRoom};
  }
  [[nodiscard]] constexpr std::uint32_t encode() const { return credits << kRoomBits | room; }
};
static_assert(Returns::decode(~0U).credits == Hello::kMaxCredits);

}  // namespace weir::bypass::wire
