#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "weir/result.h"

namespace weir {

// An IPv4 or IPv6 address and a port. RDMA ports are a space of their own, apart from TCP's.
class Address {
 public:
  // 0.0.0.0:0, which is any address and any port.
  Address();

  // Takes "192.0.2.1:7471", "[2001:db8::1]:7471" or "[fe80::1%ib0]:7471". Looks up no name.
  static Result<Address> parse(std::string_view text);
  static Result<Address> from_sockaddr(const sockaddr* address, socklen_t length);

  [[nodiscard]] bool is_ipv6() const;
  [[nodiscard]] bool is_wildcard() const;
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] Address with_port(std::uint16_t port) const;

  // In the form that parse() takes.
  [[nodiscard]] std::string to_string() const;

  // Valid as long as this Address is.
  [[nodiscard]] const sockaddr* as_sockaddr() const;
  [[nodiscard]] socklen_t sockaddr_length() const;

  bool operator==(const Address& other) const;

 private:
  union {
    sockaddr_in6 v6_;
    sockaddr_in v4_;
  };
};

}  // namespace weir
