#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "backends/sim/event_channel.h"
#include "backends/sim/scheduler.h"
#include "core/transport/loopback.h"
#include "core/transport/queue_pair.h"
#include "sim/adapter.h"
#include "sim/kernel.h"
#include "weir/address.h"

namespace weir::sim {

class Host;

// What connection managers say to each other.
struct Message {
  enum class Kind : std::uint8_t {
    kRequest,
    kReply,
    kReady,
    kReject,
    kDisconnect,
    kDisconnected,
  };

  Kind kind{};
  HostId from_host = 0;
  transport::EndpointId from = 0;
  HostId to_host = 0;
  transport::EndpointId to = 0;  // A request has none, and goes by `destination`.

  // Of a request or a reply.
  Address source{};
  Address destination{};
  std::uint32_t qpn = 0;
  std::uint32_t number = 0;  // What the program calls that queue pair.
  std::uint32_t first_psn = 0;
  std::uint32_t fetch_depth = 0;
  std::array<std::byte, transport::kMaxPrivateDataBytes> private_data{};

  [[nodiscard]] Message answer(Kind answer) const { return {answer, to_host, to, from_host, from}; }
};

// Takes an IP address with no port, or throws std::invalid_argument.
Address parse_host_address(std::string_view text);

using transport::is_loopback;

// The parts of one run, and the way from one connection manager to another. Managers' messages do
// not pass through the adapters, but they are held up wherever packets would be lost.
class Network {
 public:
  static constexpr Picoseconds kSetUpTimeout = 4 * kSecond;

  Network(std::uint64_t seed, const Profile& profile, Observer observer);
  ~Network();

  [[nodiscard]] std::optional<HostId> find_host(const Address& address) const;

  // When a manager's next step is done, if it starts now.
  Picoseconds after_step();

  // It is tried again and again, but for no longer than kSetUpTimeout.
  void send(Picoseconds arrival, const Message& message) { try_at(arrival, message, arrival); }

  Environment environment;
  Kernel kernel{environment};
  Fabric fabric{environment};
  Scheduler scheduler{environment, kernel};
  EventChannels channels;
  std::vector<std::unique_ptr<Host>> hosts;

 private:
  void try_at(Picoseconds time, const Message& message, Picoseconds first_try);
};

}  // namespace weir::sim
