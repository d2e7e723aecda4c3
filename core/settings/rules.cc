#include "core/settings/rules.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "core/settings/units.h"

namespace weir::settings {
namespace {

using Ipv6 = std::array<std::uint8_t, 16>;

constexpr unsigned kMappedPrefixBits = 96;
constexpr std::size_t kNowhere = std::string_view::npos;

Ipv6 mapped(const in_addr& ipv4) {
  Ipv6 bytes{};
  bytes[10] = bytes[11] = 0xff;
  std::memcpy(&bytes[12], &ipv4, sizeof ipv4);
  return bytes;
}

Ipv6 bytes_of(const Address& address) {
  if (!address.is_ipv6()) {
    return mapped(reinterpret_cast<const sockaddr_in*>(address.as_sockaddr())->sin_addr);
  }
  Ipv6 bytes;
  std::memcpy(bytes.data(),
              &reinterpret_cast<const sockaddr_in6*>(address.as_sockaddr())->sin6_addr,
              bytes.size());
  return bytes;
}

bool share_prefix(const Ipv6& a, const Ipv6& b, unsigned bits) {
  const unsigned whole = bits / 8;
  const unsigned rest = bits % 8;
  if (!std::equal(a.begin(), a.begin() + whole, b.begin())) return false;
  return rest == 0 || ((a[whole] ^ b[whole]) >> (8 - rest)) == 0;
}

// How many leading bits the addresses that `server` stands for have in common.
unsigned fixed_bits(const Address& server) {
  if (!server.is_wildcard()) return 128;
  return server.is_ipv6() ? 0 : kMappedPrefixBits;
}

}  // namespace

Rule Rule::parse(std::string_view text) try {
  Rule rule;
  const std::size_t colon = text.rfind(':');
  if (text.starts_with('[')) {
    // The prefix length may stand on either side of the bracket.
    const std::size_t bracket = text.find(']');
    if (bracket == kNowhere) throw std::invalid_argument("no bracket");
    const std::string_view next = text.substr(bracket + 1, 1);
    if (!next.empty() && next != ":" && next != "/") throw std::invalid_argument("no colon");
    if (next == ":" && colon != bracket + 1) throw std::invalid_argument("two colons");
    const bool has_ports = colon != kNowhere && colon > bracket;
    std::string subnet(text.substr(1, has_ports ? colon - 1 : kNowhere));
    rule.parse_subnet(subnet.erase(bracket - 1, 1));
    if (has_ports) rule.parse_ports(text.substr(colon + 1));
  } else if (colon != kNowhere && colon == text.find(':')) {
    if (colon != 0) rule.parse_subnet(text.substr(0, colon));
    rule.parse_ports(text.substr(colon + 1));
  } else if (text.find_first_of(".:") != kNowhere) {
    rule.parse_subnet(text);
  } else {
    rule.parse_ports(text);
  }
  return rule;
} catch (const std::invalid_argument&) {
  throw std::invalid_argument(
      fmt::format("'{}' is not a port or a subnet; write it like 6379, 8000-8100, 192.0.2.0/24, "
                  "192.0.2.1:6379 or [2001:db8::/32]:80",
                  text));
}

void Rule::parse_ports(std::string_view text) {
  if (text == "*") return;
  const std::size_t dash = text.find('-');
  first_port_ = static_cast<std::uint16_t>(units::parse_count(text.substr(0, dash), 0, UINT16_MAX));
  last_port_ = dash == kNowhere ? first_port_
                                : static_cast<std::uint16_t>(units::parse_count(
                                      text.substr(dash + 1), first_port_, UINT16_MAX));
}

void Rule::parse_subnet(std::string_view text) {
  if (text == "*") return;
  const std::size_t slash = text.find('/');
  const std::string address(text.substr(0, slash));
  unsigned implied_bits = 0;
  if (in_addr ipv4{}; inet_pton(AF_INET, address.c_str(), &ipv4) == 1) {
    network_ = mapped(ipv4);
    implied_bits = kMappedPrefixBits;
  } else if (inet_pton(AF_INET6, address.c_str(), network_.data()) != 1) {
    throw std::invalid_argument("no address");
  }

  if (slash != kNowhere) {
    prefix_bits_ = implied_bits + static_cast<unsigned>(units::parse_count(text.substr(slash + 1),
                                                                           0, 128 - implied_bits));
  } else {
    const bool is_wildcard = network_ == Ipv6{} || network_ == mapped({});
    prefix_bits_ = is_wildcard ? 0 : 128;
  }
}

bool Rule::covers_port(std::uint16_t port) const {
  return port >= first_port_ && port <= last_port_;
}

bool Rule::covers_some_of(const Address& server) const {
  return covers_port(server.port()) &&
         share_prefix(network_, bytes_of(server), std::min(prefix_bits_, fixed_bits(server)));
}

bool Rule::covers_all_of(const Address& server) const {
  return prefix_bits_ <= fixed_bits(server) && covers_some_of(server);
}

std::vector<Rule> parse_rules(std::string_view text) {
  constexpr std::string_view kSeparators = ",; \t\r\n";
  std::vector<Rule> rules;
  for (std::size_t start = text.find_first_not_of(kSeparators); start != kNowhere;) {
    const std::size_t end = text.find_first_of(kSeparators, start);
    rules.push_back(Rule::parse(text.substr(start, end - start)));
    start = text.find_first_not_of(kSeparators, end);
  }
  return rules;
}

bool Rules::allow_rdma(const Address& server) const {
  const auto includes = [&](const Rule& rule) { return rule.covers_some_of(server); };
  const auto excludes = [&](const Rule& rule) { return rule.covers_all_of(server); };
  return (only.empty() || std::ranges::any_of(only, includes)) &&
         std::ranges::none_of(except, excludes);
}

}  // namespace weir::settings
