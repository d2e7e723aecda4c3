// The calls of <rdma/rsocket.h>: Debian's, or Weir's own.
#include <netinet/tcp.h>
#include <rdma/rsocket.h>

#include <future>

#include "tools/bench/comparison/contenders/descriptor_end.h"
#include "tools/bench/comparison/contenders/native.h"

namespace weir::comparison {
namespace {

auto end_of(int descriptor) {
  const int on = 1;
  checked(rsetsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "rsetsockopt");
  return std::make_unique<DescriptorEnd<rsend, rrecv, rclose>>(descriptor, false);
}

auto connect_ends(std::size_t /*message_bytes*/) {
  sockaddr_in loopback{};
  loopback.sin_family = AF_INET;
  loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* const address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t length = sizeof loopback;

  const int listener = checked(rsocket(AF_INET, SOCK_STREAM, 0), "rsocket");
  checked(rbind(listener, address, length), "rbind");
  checked(rlisten(listener, 1), "rlisten");
  checked(rgetsockname(listener, address, &length), "rgetsockname");
  auto accepted = std::async(std::launch::async, [listener] {
    return checked(raccept(listener, nullptr, nullptr), "raccept");
  });
  const int client = checked(rsocket(AF_INET, SOCK_STREAM, 0), "rsocket");
  checked(rconnect(client, address, length), "rconnect");
  return std::pair{end_of(client), end_of(accepted.get())};
}

}  // namespace
}  // namespace weir::comparison

int main(int argc, char** argv) {
  return weir::comparison::run_native(argc, argv, weir::comparison::connect_ends);
}
