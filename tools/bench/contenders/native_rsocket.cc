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
  // Weir's rbind has the kernel check an address, and the kernel does not know the stand-in's.
  sockaddr_in server = address_of("0.0.0.0");
  auto* const address = reinterpret_cast<sockaddr*>(&server);
  socklen_t length = sizeof server;

  const int listener = MUST(rsocket(AF_INET, SOCK_STREAM, 0));
  MUST(rbind(listener, address, length));
  MUST(rlisten(listener, 1));
  MUST(rgetsockname(listener, address, &length));
  server.sin_addr = address_of(stand_in::kIpv4).sin_addr;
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
