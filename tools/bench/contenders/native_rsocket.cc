// The calls of <rdma/rsocket.h>: Debian's, or Weir's own.
#include <rdma/rsocket.h>

#include <future>

#include "tools/bench/contenders/native.h"
#include "tools/bench/harness/posix.h"

namespace weir::bench {
namespace {

auto end_of(int descriptor) {
  const int on = 1;
  MUST(rsetsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
  return std::make_unique<DescriptorEnd<rsend, rrecv, rclose>>(descriptor, false);
}

auto connect_ends(std::size_t /*message_bytes*/) {
  sockaddr_in loopback = address_of("127.0.0.1");
  auto* const address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t length = sizeof loopback;

  const int listener = MUST(rsocket(AF_INET, SOCK_STREAM, 0));
  MUST(rbind(listener, address, length));
  MUST(rlisten(listener, 1));
  MUST(rgetsockname(listener, address, &length));
  auto accepted = std::async(std::launch::async,
                             [listener] { return MUST(raccept(listener, nullptr, nullptr)); });
  const int client = MUST(rsocket(AF_INET, SOCK_STREAM, 0));
  MUST(rconnect(client, address, length));
  return std::pair{end_of(client), end_of(accepted.get())};
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  return weir::bench::run_native(argc, argv, weir::bench::connect_ends);
}
