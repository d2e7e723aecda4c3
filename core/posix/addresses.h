#pragma once

#include <sys/socket.h>

#include "core/transport/loopback.h"
#include "weir/address.h"

namespace weir::posix {

// The two ends of a connection, as its socket's family shows them.
struct Ends {
  Address local;
  Address peer;
};

// RDMA takes ::ffff:192.0.2.1 only as 192.0.2.1, and an IPv6 socket shows it only the first way.
using transport::unmapped;
Address in_family(const Address& address, int family);

// The kernel's answers, or Address{}.
Address local_address_of(int fd);
Address peer_address_of(int fd);

// The address from which this host reaches `peer`.
Address source_for(const Address& peer);

// As getsockname() does it: cut to fit, with the full length. Returns zero or a negated errno.
int copy_out(const Address& address, sockaddr* out, socklen_t* length);

}  // namespace weir::posix
