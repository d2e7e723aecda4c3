// Addresses, as text and as a program's sockaddr.
#include <string>
#include <vector>

#include "props/parsers/fuzz.h"
#include "weir/address.h"

namespace weir {
namespace {

void check_round_trips(const Address& address) {
  WEIR_ASSERT(Address::parse(address.to_string()).value() == address);
  WEIR_ASSERT(Address::from_sockaddr(address.as_sockaddr(), address.sockaddr_length()).value() ==
              address);
  const Address moved = address.with_port(address.port() ^ 0x0180);
  WEIR_ASSERT(moved != address && moved.with_port(address.port()) == address);
  WEIR_ASSERT(moved.is_wildcard() == address.is_wildcard());
}

void check_text(std::string_view text) {
  const Result<Address> address = Address::parse(text);
  if (!address) return WEIR_ASSERT(address.error().code() == std::errc::invalid_argument);
  check_round_trips(*address);
  WEIR_ASSERT(address->is_ipv6() == text.starts_with('['));

  const std::string port(text.substr(text.rfind(':') + 1));
  WEIR_ASSERT(port.find_first_not_of("0123456789") == std::string::npos);
  WEIR_ASSERT(std::stoul(port) == address->port());
  // IPv4 has one spelling, so no shorthand or octal was guessed at.
  const std::string_view host = text.substr(0, text.size() - port.size());
  WEIR_ASSERT(address->is_ipv6() || address->to_string().starts_with(host));
}

void check_sockaddr(std::string_view bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());  // So that ASan sees an overrun.
  const auto* const raw = reinterpret_cast<const sockaddr*>(exact.data());
  const Result<Address> address = Address::from_sockaddr(raw, static_cast<socklen_t>(exact.size()));
  const bool is_ipv4 = exact.size() >= sizeof(sockaddr_in) && raw->sa_family == AF_INET;
  const bool is_ipv6 = exact.size() >= sizeof(sockaddr_in6) && raw->sa_family == AF_INET6;
  WEIR_ASSERT(static_cast<bool>(address) == (is_ipv4 || is_ipv6));
  if (!address) return;
  WEIR_ASSERT(address->is_ipv6() == is_ipv6);
  WEIR_ASSERT(address->port() == ntohs(reinterpret_cast<const sockaddr_in*>(raw)->sin_port));
  check_round_trips(*address);
}

}  // namespace
}  // namespace weir

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const weir::fuzzing::Input input(data, size);
  weir::check_text(input.rest());
  weir::check_sockaddr(input.rest());
  return 0;
}
