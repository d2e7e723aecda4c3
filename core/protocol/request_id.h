// A request's id carries all that its completion needs, so there is no table of requests in flight,
// and nothing is read from the fields that a failed completion leaves undefined.
#pragma once

#include <cstdint>

#include "core/transport/requests.h"

namespace weir::protocol {

// Bit 0 is set for a receive. Bits 1 to 31 hold a receive's index, or a request's sequence number.
// Bits 32 to 63 hold the send ring's position once the request was posted.
inline constexpr std::uint32_t kSequenceMask = 0x7fff'ffff;

constexpr transport::RequestId receive_id(std::uint32_t index) { return index << 1 | 1; }

constexpr transport::RequestId request_id(std::uint64_t sequence, std::uint32_t ring_position) {
  return std::uint64_t{ring_position} << 32 | (sequence & kSequenceMask) << 1;
}

constexpr bool is_receive(transport::RequestId id) { return (id & 1) != 0; }

constexpr std::uint32_t number_of(transport::RequestId id) {
  return static_cast<std::uint32_t>(id) >> 1;
}

constexpr std::uint32_t ring_position_of(transport::RequestId id) {
  return static_cast<std::uint32_t>(id >> 32);
}

}  // namespace weir::protocol
