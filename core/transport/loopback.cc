#include "core/transport/loopback.h"

namespace weir::transport {
namespace {

const in6_addr& ipv6_of(const Address& address) {
  return reinterpret_cast<const sockaddr_in6*>(address.as_sockaddr())->sin6_addr;
}

}  // namespace

Address unmapped(const Address& address) {
  if (!address.is_ipv6() || !IN6_IS_ADDR_V4MAPPED(&ipv6_of(address))) return address;
  const sockaddr_in ipv4{AF_INET, htons(address.port()), {ipv6_of(address).s6_addr32[3]}, {}};
  return *Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&ipv4), sizeof ipv4);
}

bool is_loopback(const Address& address) {
  const Address plain = unmapped(address);
  if (plain.is_ipv6()) return IN6_IS_ADDR_LOOPBACK(&ipv6_of(plain));
  const in_addr ipv4 = reinterpret_cast<const sockaddr_in*>(plain.as_sockaddr())->sin_addr;
  return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

}  // namespace weir::transport
