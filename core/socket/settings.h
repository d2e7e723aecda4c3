#pragma once

#include <cstdint>

#include "core/transport/queue_pair.h"
#include "weir/fabric.h"
#include "weir/options.h"
#include "weir/result.h"

namespace weir::sockets {

// What a connection is made with: the public options, and what only the C faces set.
struct Settings {
  Options options;
  std::uint32_t iomap_slots = 0;  // How many mappings the peer may announce.

  bool only_ipv6 = false;  // Of a listener on the IPv6 wildcard.
  FabricOptions fabric{};

  [[nodiscard]] transport::Ordering ring_ordering() const {
    return fabric.relaxed_ordering ? transport::Ordering::kRelaxed : transport::Ordering::kStrict;
  }
};

// The settings as they can be stated to a peer, or what is wrong with them.
Result<Settings> resolve(Settings settings);

}  // namespace weir::sockets
