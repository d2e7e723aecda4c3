// The rules that choose between RDMA and TCP: any text, and well-formed rules beside a model.
#include <algorithm>
#include <string>
#include <vector>

#include "core/settings/rules.h"
#include "props/parsers/fuzz.h"

namespace weir::settings {
namespace {

using fuzzing::Input;

Address address(const std::string& text) { return Address::parse(text).value(); }

std::string dotted(std::uint32_t ip) {
  std::string text = std::to_string(ip >> 24);
  for (const int shift : {16, 8, 0}) text += '.' + std::to_string(ip >> shift & 0xff);
  return text;
}

auto rules_of(std::string_view text) {
  return fuzzing::unless_refused([&] { return parse_rules(text); });
}

void check_text(std::string_view text) {
  const auto rules = rules_of(text);
  std::string lines(text);
  std::ranges::replace(lines, ',', '\n');
  const auto same_rules = rules_of(' ' + lines + "\r\n");
  WEIR_ASSERT(rules.has_value() == same_rules.has_value());
  if (!rules || !same_rules) return;

  // Nothing is skipped, and nothing outside the brackets joins the address within.
  WEIR_ASSERT(text.find_first_not_of("0123456789abcdefABCDEF.:/-*[],; \t\r\n") ==
              std::string_view::npos);
  for (std::size_t i = 1; i < text.size(); ++i) {
    WEIR_ASSERT(text[i - 1] != ']' ||
                std::string_view(":/,; \t\r\n").find(text[i]) != std::string_view::npos);
  }

  static const std::vector<Address> kServers{
      address("192.0.2.1:80"), address("[::ffff:192.0.2.1]:80"), address("[2001:db8::1]:6379"),
      address("0.0.0.0:80"), address("[::]:80")};
  const Rules only{*rules, {}};
  const Rules both{*rules, *rules};
  for (const Address& server : kServers) {
    WEIR_ASSERT((only.allow_rdma(server) == Rules{*same_rules, {}}.allow_rdma(server)));
    WEIR_ASSERT(rules->empty() || server.is_wildcard() || !both.allow_rdma(server));
    for (const Rule& rule : *rules)
      WEIR_ASSERT(!rule.covers_all_of(server) || rule.covers_some_of(server));
  }
  WEIR_ASSERT(only.allow_rdma(kServers[0]) == only.allow_rdma(kServers[1]));
  // A listener on the wildcard must take RDMA if any of its clients may use it.
  WEIR_ASSERT(!only.allow_rdma(kServers[0]) ||
              (only.allow_rdma(kServers[3]) && only.allow_rdma(kServers[4])));
}

void check_against_model(Input input) {
  const auto network = input.take<std::uint32_t>();
  const std::uint32_t bits = input.below(33);
  const auto first = input.take<std::uint16_t>();
  const auto last = input.take<std::uint16_t>();
  const auto ip = static_cast<std::uint32_t>(network ^ std::uint64_t{1} << input.below(33));
  const std::string port = std::to_string(input.take<std::uint16_t>());
  const bool is_covered = std::uint64_t{network ^ ip} >> (32 - bits) == 0 &&
                          std::stoi(port) >= first && std::stoi(port) <= last;

  const std::string ports = ':' + std::to_string(first) + '-' + std::to_string(last);
  const auto check = [&](const std::string& subnet, const std::string& host) {
    const auto rules = rules_of(subnet + ports);
    WEIR_ASSERT(rules.has_value() == (first <= last));
    const Address server = address(host + ':' + port);
    if (rules && !server.is_wildcard())
      WEIR_ASSERT(rules->at(0).covers_all_of(server) == is_covered);
  };
  const std::string long_prefix = '/' + std::to_string(96 + bits);
  check(dotted(network) + '/' + std::to_string(bits), dotted(ip));
  check("[::ffff:" + dotted(network) + long_prefix + ']', dotted(ip));
  check("[2001:db8::" + dotted(network) + ']' + long_prefix, "[2001:db8::" + dotted(ip) + ']');
}

}  // namespace
}  // namespace weir::settings

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const weir::fuzzing::Input input(data, size);
  weir::settings::check_text(input.rest().substr(0, input.rest().find('\0')));  // A C string.
  weir::settings::check_against_model(input);
  return 0;
}
