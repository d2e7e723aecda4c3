// Which connections may leave TCP, by the address and port of their listening end.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "weir/address.h"

namespace weir::settings {

// Ports, a subnet, or ports in a subnet. An IPv4 address and its mapped IPv6 form are the same.
class Rule {
 public:
  // Takes "6379", "8000-8100", "192.0.2.0/24", "192.0.2.1:6379", "2001:db8::/32" or
  // "[2001:db8::/32]:80-90". Throws std::invalid_argument for anything else.
  static Rule parse(std::string_view text);

  // A wildcard stands for many addresses: a rule may cover some of them, but not all.
  [[nodiscard]] bool covers_some_of(const Address& server) const;
  [[nodiscard]] bool covers_all_of(const Address& server) const;

 private:
  void parse_ports(std::string_view text);
  void parse_subnet(std::string_view text);
  [[nodiscard]] bool covers_port(std::uint16_t port) const;

  std::array<std::uint8_t, 16> network_{};
  unsigned prefix_bits_ = 0;
  std::uint16_t first_port_ = 0;
  std::uint16_t last_port_ = UINT16_MAX;
};

// Rules between commas, semicolons or white space. Throws as Rule::parse() does.
std::vector<Rule> parse_rules(std::string_view text);

struct Rules {
  std::vector<Rule> only;  // If empty, everything.
  std::vector<Rule> except;

  // `server` is what a client connects to, or what a listener is bound to.
  [[nodiscard]] bool allow_rdma(const Address& server) const;
};

}  // namespace weir::settings
