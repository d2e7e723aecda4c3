#include "core/posix/addresses.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/posix/libc.h"

namespace weir::posix {
namespace {

constexpr std::size_t kMappedOffset = 12;

template <typename Raw>
Raw raw(const Address& address) {
  Raw result{};
  std::memcpy(&result, address.as_sockaddr(), sizeof result);
  return result;
}

template <typename Raw>
Address from_raw(const Raw& given) {
  const Result<Address> address =
      Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&given), sizeof given);
  return address ? *address : Address{};
}

}  // namespace

Address in_family(const Address& address, int family) {
  if (family != AF_INET6) return unmapped(address);
  if (address.is_ipv6()) {
    // The connection manager gives every address a scope, and TCP only a link-local one.
    auto v6 = raw<sockaddr_in6>(address);
    if (!IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr)) v6.sin6_scope_id = 0;
    return from_raw(v6);
  }
  const auto v4 = raw<sockaddr_in>(address);
  sockaddr_in6 v6{};
  v6.sin6_family = AF_INET6;
  v6.sin6_addr.s6_addr[kMappedOffset - 2] = v6.sin6_addr.s6_addr[kMappedOffset - 1] = 0xff;
  std::memcpy(&v6.sin6_addr.s6_addr[kMappedOffset], &v4.sin_addr, sizeof v4.sin_addr);
  return from_raw(v6).with_port(address.port());
}

Address local_address_of(int fd) {
  sockaddr_in6 answer{};
  socklen_t length = sizeof answer;
  libc::getsockname(fd, reinterpret_cast<sockaddr*>(&answer), &length);
  return from_raw(answer);
}

Address peer_address_of(int fd) {
  sockaddr_in6 answer{};
  socklen_t length = sizeof answer;
  libc::getpeername(fd, reinterpret_cast<sockaddr*>(&answer), &length);
  return from_raw(answer);
}

// Connecting a datagram socket looks up the route and sends nothing.
Address source_for(const Address& peer) {
  const int probe = libc::socket(peer.as_sockaddr()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return {};
  libc::connect(probe, peer.as_sockaddr(), peer.sockaddr_length());
  const Address source = local_address_of(probe);
  libc::close(probe);
  return source;
}

int copy_out(const Address& address, sockaddr* out, socklen_t* length) {
  if (length == nullptr) return -EFAULT;
  if (static_cast<int>(*length) < 0) return -EINVAL;
  if (const socklen_t bytes = std::min(*length, address.sockaddr_length())) {
    if (out == nullptr) return -EFAULT;
    std::memcpy(out, address.as_sockaddr(), bytes);
  }
  *length = address.sockaddr_length();
  return 0;
}

}  // namespace weir::posix
