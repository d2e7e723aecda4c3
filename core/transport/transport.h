#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/transport/queue_pair.h"
#include "core/transport/runtime.h"
#include "weir/address.h"
#include "weir/result.h"

namespace weir::transport {

// A listening port. Once its destructor returns, the port is free and requests are refused.
class Acceptor {
 public:
  virtual ~Acceptor() = default;

  [[nodiscard]] virtual EndpointId id() const = 0;
  [[nodiscard]] virtual Address local_address() const = 0;  // With the port that was chosen.
};

enum class EventKind : std::uint8_t {
  kRouteResolved,
  kConnectRequest,  // For an Acceptor, with `queue_pair` and `private_data`.
  kEstablished,     // With the reply's `private_data` at the connector.
  kDisconnected,    // The peer disconnected or died. It may also follow one's own disconnect().
  kFailed,          // With `error`. Set-up failed, or the queue pair or its device did. May repeat.
  kCompletion,      // The answer to arm().
};

struct Event {
  EventKind kind{};
  EndpointId endpoint = 0;
  std::unique_ptr<QueuePair> queue_pair{};
  std::array<std::byte, kMaxPrivateDataBytes> private_data{};  // Padded with zeros.
  Status error{};
};

// One host's RDMA devices and connection manager. Any task may call it, but only one at a time may
// wait. It outlives everything that it made. Its errors are those of errors.h where one fits.
class Transport {
 public:
  virtual ~Transport() = default;

  // Port 0 picks a free one. The IPv6 wildcard takes IPv4 connections too, unless `only_ipv6`.
  virtual Result<std::unique_ptr<Acceptor>> listen(const Address& local, int backlog,
                                                   bool only_ipv6 = false) = 0;

  // Starts looking for a device and a route to `peer`, from `local` unless that is Address{}.
  virtual Result<std::unique_ptr<QueuePair>> resolve(const Address& peer, const Address& local) = 0;

  // The next event, or nothing once the deadline has passed or after interrupt(). Events of one
  // endpoint's set-up come in order.
  virtual std::optional<Event> wait(Time deadline) = 0;

  // Makes the current or the next wait() return.
  virtual void interrupt() = 0;
};

}  // namespace weir::transport
