#pragma once

#include "weir/stack.h"

namespace weir::cli {

// How a command gets its one connection.
struct Endpoint {
  Address address;
  bool listen = false;
  Options sizes;
};

// Connects, or accepts one connection and frees the port. Throws a line that names the address.
Socket establish(Stack& stack, const Endpoint& endpoint);

}  // namespace weir::cli
