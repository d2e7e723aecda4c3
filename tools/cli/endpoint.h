#pragma once

#include "weir/stack.h"

namespace weir::cli {

// How a command gets its one connection.
struct Endpoint {
  Address address;
  bool listen = false;
  Options sizes;
  FabricOptions fabric{};
};

// Whether the host has an RDMA device, or only loopback.
bool has_device(Stack& stack);

// Connects, or accepts one connection and frees the port. Throws a line that names the address.
Socket establish(Stack& stack, const Endpoint& endpoint);

// Ends this direction of the stream once the peer's host has all of it. It fails as drain() does,
// and after a time-out may be called again.
Status finish_sending(Socket& socket);

// Whether the call ran out of time or met a signal, and the connection is still sound.
bool only_waited(Error error);

}  // namespace weir::cli
