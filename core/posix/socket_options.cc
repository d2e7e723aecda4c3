#include "core/posix/socket_options.h"

#include <fcntl.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "core/posix/libc.h"
#include "core/posix/waiting.h"

namespace weir::posix {
namespace {

template <typename Value>
Value read_as(std::span<const std::byte> bytes) {
  Value value{};
  std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

// Zero means no limit, and a negative time no waiting.
Duration to_timeout(timeval time) {
  const timespec precise{time.tv_sec, time.tv_usec * 1000};
  if (time.tv_sec == 0 && time.tv_usec == 0) return kForever;
  return to_duration(&precise).value_or(Duration::zero());
}

}  // namespace

WaitOptions WaitOptions::of(int fd) {
  WaitOptions options{.is_nonblocking = (libc::fcntl(fd, F_GETFL) & O_NONBLOCK) != 0};
  for (const int name : {SO_SNDTIMEO, SO_RCVTIMEO, SO_RCVLOWAT}) {
    std::array<std::byte, sizeof(timeval)> value{};
    socklen_t length = value.size();
    libc::getsockopt(fd, SOL_SOCKET, name, value.data(), &length);
    options.note(SOL_SOCKET, name, value);
  }
  return options;
}

void WaitOptions::note(int level, int name, std::span<const std::byte> value) {
  if (level != SOL_SOCKET) return;
  if (name == SO_SNDTIMEO) send_timeout = to_timeout(read_as<timeval>(value));
  if (name == SO_RCVTIMEO) receive_timeout = to_timeout(read_as<timeval>(value));
  if (name == SO_RCVLOWAT) {
    const int bytes = read_as<int>(value);
    low_water = static_cast<std::size_t>(bytes < 0 ? INT_MAX : std::max(bytes, 1));
  }
}

void SocketOptions::record(int level, int name, std::span<const std::byte> value) {
  // A filter holds a pointer into the program, which may not last.
  if (level == SOL_SOCKET && (name == SO_ATTACH_FILTER || name == SO_ATTACH_REUSEPORT_CBPF)) return;
  std::erase_if(options_,
                [&](const Option& old) { return old.level == level && old.name == name; });
  options_.push_back({level, name, {value.begin(), value.end()}});

  if (level == SOL_SOCKET && name == SO_LINGER) {
    const auto [is_on, seconds] = read_as<::linger>(value);
    linger.reset();
    if (is_on != 0) linger = seconds < 0 ? kForever : std::chrono::seconds(seconds);
  }
}

void SocketOptions::apply_to(int fd) const {
  for (const auto& [level, name, value] : options_) {
    libc::setsockopt(fd, level, name, value.data(), static_cast<socklen_t>(value.size()));
  }
}

std::optional<std::uint8_t> SocketOptions::traffic_class(int fd, bool of_ipv6) const {
  const int level = of_ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
  const int name = of_ipv6 ? IPV6_TCLASS : IP_TOS;
  // The kernel's value may be inherited. Its zero is a choice only if it was made here, and not by
  // the -1 that asks for the default.
  const int value = int_option(fd, level, name);
  const auto chose = [&](const Option& option) {
    return option.level == level && option.name == name && read_as<int>(option.value) != -1;
  };
  if (value == 0 && std::ranges::none_of(options_, chose)) return std::nullopt;
  return static_cast<std::uint8_t>(value);
}

int int_option(int fd, int level, int name) {
  int value = 0;
  socklen_t length = sizeof value;
  libc::getsockopt(fd, level, name, &value, &length);
  return value;
}

}  // namespace weir::posix
