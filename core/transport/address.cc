#include "weir/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <array>
#include <charconv>
#include <cstring>

namespace weir {
namespace {

constexpr Error kMalformed{
    std::errc::invalid_argument,
    "not an IP address and port; write it like 192.0.2.1:7471 or [2001:db8::1]:7471"};
constexpr Error kBadPort{std::errc::invalid_argument, "the port must be a number from 0 to 65535"};

// getaddrinfo would also take "1" and "1.2", which are far more often typing mistakes.
Result<Address> parse_ipv4(const std::string& host) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  if (inet_pton(AF_INET, host.c_str(), &address.sin_addr) != 1) return kMalformed;
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

Result<Address> parse_ipv6(const std::string& host) {
  addrinfo hints{};
  hints.ai_family = AF_INET6;
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return kMalformed;
  const Result<Address> address = Address::from_sockaddr(found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

}  // namespace

Address::Address() : v6_{} { v4_.sin_family = AF_INET; }

Result<Address> Address::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.find('\0') != std::string_view::npos) {
    return kMalformed;
  }
  const std::string_view host = text.substr(0, colon);
  const Result<Address> address = host.starts_with('[') && host.ends_with(']')
                                      ? parse_ipv6(std::string(host.substr(1, host.size() - 2)))
                                      : parse_ipv4(std::string(host));
  if (!address) return address;

  std::uint16_t port = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + colon + 1, end, port);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return kBadPort;
  return address->with_port(port);
}

Result<Address> Address::from_sockaddr(const sockaddr* address, socklen_t length) {
  constexpr Error kTooShort{std::errc::invalid_argument, "the socket address is too short"};
  if (address == nullptr || length < sizeof(sockaddr_in)) return kTooShort;

  // Field by field, so that padding never makes equal addresses differ.
  Address result;
  if (address->sa_family == AF_INET) {
    sockaddr_in given;
    std::memcpy(&given, address, sizeof given);
    result.v4_.sin_port = given.sin_port;
    result.v4_.sin_addr = given.sin_addr;
  } else if (address->sa_family == AF_INET6) {
    if (length < sizeof(sockaddr_in6)) return kTooShort;
    std::memcpy(&result.v6_, address, sizeof result.v6_);
    result.v6_.sin6_flowinfo = 0;
  } else {
    return Error{std::errc::address_family_not_supported, "Weir takes IPv4 and IPv6 addresses"};
  }
  return result;
}

bool Address::is_ipv6() const { return v6_.sin6_family == AF_INET6; }

bool Address::is_wildcard() const {
  return is_ipv6() ? IN6_IS_ADDR_UNSPECIFIED(&v6_.sin6_addr) : v4_.sin_addr.s_addr == INADDR_ANY;
}

// The port lies at the same place in both families.
std::uint16_t Address::port() const { return ntohs(v6_.sin6_port); }

Address Address::with_port(std::uint16_t port) const {
  Address result = *this;
  result.v6_.sin6_port = htons(port);
  return result;
}

std::string Address::to_string() const {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(as_sockaddr(), sockaddr_length(), host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  const std::string name = host.data();
  return (is_ipv6() ? '[' + name + ']' : name) + ':' + std::to_string(port());
}

const sockaddr* Address::as_sockaddr() const { return reinterpret_cast<const sockaddr*>(&v6_); }

socklen_t Address::sockaddr_length() const { return is_ipv6() ? sizeof v6_ : sizeof v4_; }

bool Address::operator==(const Address& other) const {
  return std::memcmp(as_sockaddr(), other.as_sockaddr(), sockaddr_length()) == 0;
}

}  // namespace weir
