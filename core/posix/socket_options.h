#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "weir/options.h"

namespace weir::posix {

// What of a socket's options governs how its calls wait.
struct WaitOptions {
  // The kernel's own, for a descriptor that has been the kernel's so far.
  static WaitOptions of(int fd);

  // Call it once the kernel has accepted the option.
  void note(int level, int name, std::span<const std::byte> value);

  // How many bytes a receive of that size must have before it returns.
  [[nodiscard]] std::size_t enough(std::size_t size, int flags) const {
    if (is_nonblocking || (flags & MSG_DONTWAIT) != 0) return 1;
    return (flags & MSG_WAITALL) != 0 ? size : std::min(low_water, size);
  }

  bool is_nonblocking = false;
  Duration send_timeout = kForever;
  Duration receive_timeout = kForever;
  std::size_t low_water = 1;
};

// The options that a program has set on a direct socket. A kernel TCP socket checks each of them
// and answers for it, so all that Linux knows read back as they would. This record lets them be set
// on another: one that a listener accepted, or a stand-in for an rsocket.
class SocketOptions {
 public:
  // Call it once the kernel has accepted the option.
  void record(int level, int name, std::span<const std::byte> value);

  void apply_to(int fd) const;

  // IP_TOS or IPV6_TCLASS of `fd`, which has these options, unless nobody chose it.
  [[nodiscard]] std::optional<std::uint8_t> traffic_class(int fd, bool of_ipv6) const;

  // These two bear on a direct connection.
  Duration keep_alive = kForever;  // TCP_KEEPIDLE, if SO_KEEPALIVE is on.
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
