#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "weir/options.h"

namespace weir::posix {

// The options that a program has set on a socket. A kernel TCP socket checks each of them and
// answers for it, so all that Linux knows read back as they would. This record lets them be set on
// another: one that a listener accepted, or a stand-in when a relay has taken the socket's place.
class SocketOptions {
 public:
  // Call it once the kernel has accepted the option.
  void record(int level, int name, std::span<const std::byte> value);

  void apply_to(int fd) const;

  // IP_TOS or IPV6_TCLASS of `fd`, which has these options, unless nobody chose it.
  [[nodiscard]] std::optional<std::uint8_t> traffic_class(int fd, bool of_ipv6) const;

  // Those that govern waiting, for the end of a relay.
  void apply_waiting_to(int fd) const;
  static bool governs_waiting(int level, int name);

  // These few bear on an RDMA connection.
  Duration send_timeout = kForever;
  Duration receive_timeout = kForever;
  Duration keep_alive = kForever;  // TCP_KEEPIDLE, if SO_KEEPALIVE is on.
  std::size_t low_water = 1;
  std::optional<Duration> linger;

 private:
  struct Option {
    int level;
    int name;
    std::vector<std::byte> value;
  };

  std::vector<Option> options_;
};

// An option of the kernel's that is an int, or zero.
int int_option(int fd, int level, int name);

}  // namespace weir::posix
