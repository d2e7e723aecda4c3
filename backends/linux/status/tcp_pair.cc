#include "backends/linux/status/tcp_pair.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

namespace weir::status {
namespace {

// A firewall may drop even loopback's packets.
int make_socket() {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const timeval patience{.tv_sec = 2, .tv_usec = 0};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(descriptor, SOL_SOCKET, option, &patience, sizeof patience);
  }
  return descriptor;
}

Address address_of(int descriptor) {
  sockaddr_in name{};
  socklen_t length = sizeof name;
  getsockname(descriptor, reinterpret_cast<sockaddr*>(&name), &length);
  const Result<Address> address =
      Address::from_sockaddr(reinterpret_cast<sockaddr*>(&name), length);
  return address ? *address : Address{};
}

}  // namespace

TcpPair::TcpPair() : connector{make_socket()} {
  const int listener = make_socket();
  const Address any_port = *Address::parse("127.0.0.1:0");
  if (bind(listener, any_port.as_sockaddr(), any_port.sockaddr_length()) == 0 &&
      listen(listener, 1) == 0) {
    const Address server = address_of(listener);
    if (connect(connector.descriptor, server.as_sockaddr(), server.sockaddr_length()) == 0) {
      connector.address = address_of(connector.descriptor);
      acceptor = {accept4(listener, nullptr, nullptr, SOCK_CLOEXEC), server};
    }
  }
  close(listener);
}

TcpPair::~TcpPair() {
  close(connector.descriptor);
  close(acceptor.descriptor);
}

}  // namespace weir::status
