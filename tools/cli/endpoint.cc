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

// No host has this reserved address, so the attempt opens no port. Only its error tells.
bool has_device(Stack& stack) {
  const Address nowhere = Address::parse("240.0.0.1:0").value();
  return stack.listen(nowhere).error().code() != std::errc::no_such_device;
}

Socket establish(Stack& stack, const Endpoint& endpoint) {
  const Address& address = endpoint.address;
  if (!endpoint.listen) {
    return require(stack.connect(address, endpoint.sizes, endpoint.fabric, kConnectTimeout),
                   "connect to", address);
  }
  Listener listener =
      require(stack.listen(address, endpoint.sizes, endpoint.fabric, 1), "listen on", address);
  if (address.port() == 0) {
    fmt::print(stderr, "weir: listening on {}\n", listener.local_address().to_string());
  }
  if (address.is_wildcard() && !has_device(stack)) {
    fmt::print(stderr,
               "weir: no RDMA device found, so {} takes only loopback clients; see 'weir doctor'\n",
               listener.local_address().to_string());
  }
  return require(listener.accept(), "accept on", address);
}

// In this order: a peer that has seen the end closes, and then repeats no ACK that was lost.
Status finish_sending(Socket& socket) {
  const Status drained = socket.drain();
  if (!drained && only_waited(drained.error())) return drained;
  static_cast<void>(socket.shutdown(Shutdown::kSend));  // The peer may have closed already.
  return drained;
}

bool only_waited(Error error) {
  return error.code() == std::errc::operation_would_block || error.code() == std::errc::interrupted;
}

}  // namespace weir::cli
