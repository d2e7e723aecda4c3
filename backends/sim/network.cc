#include "backends/sim/network.h"

#include <stdexcept>
#include <string>
#include <utility>

#include "backends/sim/host.h"

namespace weir::sim {

Address parse_host_address(std::string_view text) {
  const bool needs_brackets = text.find(':') != std::string_view::npos && !text.starts_with('[');
  const Result<Address> address =
      Address::parse(needs_brackets ? fmt::format("[{}]:0", text) : fmt::format("{}:0", text));
  if (!address || address->is_wildcard() || is_loopback(*address)) {
    throw std::invalid_argument(fmt::format(
        "'{}' cannot name a host; give an IP address with no port, like 192.0.2.1 or 2001:db8::1",
        text));
  }
  return *address;
}

Network::Network(std::uint64_t seed, const Profile& profile, Observer observer)
    : environment(seed, profile, std::move(observer)) {}

Network::~Network() = default;

std::optional<HostId> Network::find_host(const Address& address) const {
  for (const auto& host : hosts) {
    if (host->has_address(address)) return host->id();
  }
  return std::nullopt;
}

Picoseconds Network::after_step() {
  return environment.now() + environment.profile().cpu.manager_step + environment.delay();
}

void Network::try_at(Picoseconds time, const Message& message, Picoseconds first_try) {
  constexpr Picoseconds kRetryInterval = 250 * kMillisecond;
  scheduler.at(time, [this, time, message, first_try] {
    if (fabric.connects(message.from_host, message.to_host)) {
      hosts[message.to_host]->receive(message);
    } else if (time + kRetryInterval < first_try + kSetUpTimeout) {
      try_at(time + kRetryInterval, message, first_try);
    }
  });
}

}  // namespace weir::sim
