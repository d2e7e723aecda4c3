#pragma once

#include <memory>

#include "core/transport/events.h"
#include "core/transport/queue_pair.h"
#include "core/transport/runtime.h"
#include "weir/address.h"
#include "weir/fabric.h"
#include "weir/result.h"

namespace weir::transport {

// A listening port. Once its destructor returns, the port is free and requests are refused. It has
// no backlog of its own: every request becomes an event, and whoever reads them sets the limit.
class Acceptor {
 public:
  virtual ~Acceptor() = default;

  [[nodiscard]] virtual EndpointId id() const = 0;
  [[nodiscard]] virtual Address local_address() const = 0;  // With the port that was chosen.

  // For the requests that are read from now on.
  virtual void set_fabric(const FabricOptions& fabric) = 0;
};

// One way for a host to reach its peers, such as its RDMA devices and their connection manager. Any
// task may call it. It outlives everything that it made. Its errors are those of errors.h where one
// fits.
class Transport {
 public:
  virtual ~Transport() = default;

  // Whether it reaches this host's processes, and no others. It takes the loopback addresses.
  [[nodiscard]] virtual bool is_local() const { return false; }

  // Port 0 picks a free one. The IPv6 wildcard takes IPv4 connections too, unless `only_ipv6`.
  virtual Result<std::unique_ptr<Acceptor>> listen(const Address& local, bool only_ipv6 = false,
                                                   const FabricOptions& fabric = {}) = 0;

  // Starts looking for a device and a route to `peer`, from `local` unless that is Address{}.
  virtual Result<std::unique_ptr<QueuePair>> resolve(const Address& peer, const Address& local,
                                                     const FabricOptions& fabric = {}) = 0;

  // All events but kCompletion. Those of one endpoint's set-up come in order. Reading may take as
  // long as a call of a QueuePair. The list of channels is whole once a listen() or resolve() has
  // succeeded, and after that changes only by reading.
  virtual EventSource& connection_events() = 0;

  // kCompletion alone, for another task if need be: reading never waits for a slow call. The list
  // of channels covers a completion queue from its creation on.
  virtual EventSource& completion_events() = 0;
};

}  // namespace weir::transport
