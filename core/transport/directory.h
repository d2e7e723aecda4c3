#pragma once

#include <cstdint>
#include <memory>

#include "core/transport/gauges.h"
#include "weir/address.h"

namespace weir::transport {

// What carries a connection's bytes, or may carry those of a listener's connections.
enum class Medium : std::uint8_t { kRdma, kSharedMemory, kBoth };

// Where a host lists its endpoints for others to see. Any task may call it.
class Directory {
 public:
  // The endpoint is listed for as long as this lives.
  class Line {
   public:
    virtual ~Line() = default;
    virtual Gauges* gauges() = 0;  // May be null.
  };

  virtual ~Directory() = default;

  virtual std::unique_ptr<Line> list_listener(const Address& local, Medium medium) = 0;
  virtual std::unique_ptr<Line> list_connection(const Address& local, const Address& peer,
                                                Medium medium) = 0;
};

}  // namespace weir::transport
