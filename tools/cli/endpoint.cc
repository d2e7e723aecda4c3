#include "tools/cli/endpoint.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace weir::cli {
namespace {

// Long enough for the connection manager to repeat a lost message several times.
constexpr std::chrono::seconds kConnectTimeout{30};

template <typename T>
T require(Result<T> result, const char* action, const Address& address) {
  if (result) return std::move(*result);
  throw std::runtime_error(
      fmt::format("cannot {} {}: {}", action, address.to_string(), result.error().message()));
}

}  // namespace

Socket establish(Stack& stack, const Endpoint& endpoint) {
  const Address& address = endpoint.address;
  if (!endpoint.listen) {
    return require(stack.connect(address, endpoint.sizes, kConnectTimeout), "connect to", address);
  }
  Listener listener = require(stack.listen(address, endpoint.sizes, 1), "listen on", address);
  if (address.port() == 0) {
    fmt::print(stderr, "weir: listening on {}\n", listener.local_address().to_string());
  }
  return require(listener.accept(), "accept on", address);
}

}  // namespace weir::cli
