#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "weir/result.h"

namespace weir::transport {

using Gid = std::array<std::byte, 16>;

// Where a queue pair's packets really go. The addresses in QueuePairInfo are only what the
// connector claimed. The queue pairs of an adapter have this interface too.
class Path {
 public:
  // From kRouteResolved or kConnectRequest on.
  [[nodiscard]] virtual Gid local_gid() const = 0;
  [[nodiscard]] virtual Gid peer_gid() const = 0;

  // From kEstablished or kConnectRequest on. It may fail once the connection has ended.
  [[nodiscard]] virtual Result<std::uint32_t> peer_number() const = 0;

 protected:
  ~Path() = default;
};

}  // namespace weir::transport
