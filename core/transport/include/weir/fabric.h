#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace weir {

// How one end of a connection uses the fabric and the bus. A value outside its range is refused
// with invalid_argument.
struct FabricOptions {
  static constexpr std::chrono::nanoseconds kMinAckTimeout = std::chrono::microseconds(8);
  static constexpr std::chrono::nanoseconds kMaxAckTimeout = std::chrono::hours(2);

  // The byte that IP_TOS sets: the DSCP times four. Unset, a connector has the system's default
  // and an acceptor its connector's.
  std::optional<std::uint8_t> traffic_class{};

  // How long the adapter waits for an acknowledgement, rounded up to 4.096 us times a power of two.
  // The connection fails after seven such waits. Unset, it is 0.54 s, or on InfiniBand the subnet
  // manager's if that is longer.
  std::optional<std::chrono::nanoseconds> ack_timeout{};

  // Lets PCIe reorder the adapter's accesses to the two buffers, which is faster on some hosts.
  // Bytes still arrive whole and in order.
  bool relaxed_ordering = false;

  bool operator==(const FabricOptions&) const = default;
};

}  // namespace weir
