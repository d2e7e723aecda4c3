#pragma once

#include <cstddef>
#include <span>

#include "core/transport/requests.h"
#include "weir/result.h"

namespace weir::transport {

// What a queue pair has whose peer is a process on this host: the peer's regions, to be written
// with no request. The peer may read and change all of them, and this end's own, at any moment.
//
// Such a region takes memory only where it has been touched. Calls may overlap any other.
class SharedMemory {
 public:
  virtual ~SharedMemory() = default;

  // From kEstablished on. The bytes stay valid for as long as the queue pair, whatever the peer
  // does, and keep their place in a page. It fails where a write to them would.
  virtual Result<std::span<std::byte>> map(RemoteAddress start, std::size_t bytes) = 0;

  // The next two take part of a region of either end.

  // Finds memory for its pages. Touching a page that has none is fatal if the host has none left.
  virtual Status back(std::span<std::byte> bytes) = 0;

  // Frees the pages that lie wholly inside it. They read as zeros again.
  virtual void discard(std::span<std::byte> bytes) = 0;
};

}  // namespace weir::transport
