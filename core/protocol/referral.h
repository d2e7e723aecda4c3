// Weir's addition to set-up, by which processes that share a listener get their own connections.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace weir::protocol {

// Behind a greeting, where rsockets does not look, it says that the connector understands
// referrals. As the private data of a refusal, it answers such a connector.
struct Referral {
  static constexpr std::size_t kBytes = 8;

  // Where to connect instead, at the same address. Zero if the listener is there, but is full.
  std::uint16_t port = 0;

  static constexpr std::optional<Referral> decode(std::span<const std::byte> bytes) {
    if (bytes.size() < kBytes || !std::ranges::equal(bytes.first(kTag.size()), kTag)) {
      return std::nullopt;
    }
    return Referral{static_cast<std::uint16_t>(std::to_integer<unsigned>(bytes[6]) << 8 |
                                               std::to_integer<unsigned>(bytes[7]))};
  }

  [[nodiscard]] constexpr std::array<std::byte, kBytes> encode() const {
    std::array<std::byte, kBytes> bytes{};
    std::ranges::copy(kTag, bytes.begin());
    bytes[6] = static_cast<std::byte>(port >> 8);
    bytes[7] = static_cast<std::byte>(port);
    return bytes;
  }

 private:
  // The last byte is the version.
  static constexpr std::array kTag{std::byte{'W'}, std::byte{'e'}, std::byte{'i'}, std::byte{'r'},
                                   std::byte{1}};
};

}  // namespace weir::protocol
