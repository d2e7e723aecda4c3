#include "core/posix/direct_options.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <cstring>

#include "core/posix/addresses.h"
#include "core/posix/answer.h"
#include "core/posix/libc.h"
#include "core/settings/settings.h"

namespace weir::posix {
namespace {

constexpr std::size_t kSmallestBuffer = 4096;

// Linux doubles what it is given.
std::size_t buffer_bytes(const void* value) {
  int bytes = 0;
  std::memcpy(&bytes, value, sizeof bytes);
  return std::clamp(2 * static_cast<std::size_t>(std::max(bytes, 0)), kSmallestBuffer,
                    Options::kMaxBufferBytes);
}

bool is_buffer_size(int level, int name) {
  return level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF);
}

}  // namespace

DirectOptions::DirectOptions(int family, Face face, bool is_nonblocking)
    : waiting{.is_nonblocking = is_nonblocking}, family_(family), face_(face) {
  settings.options = settings::current().sizes;
  settings.fabric = settings::current().fabric;
  if (face == Face::kRsockets) settings.iomap_slots = settings::current().iomap_slots;
}

int DirectOptions::with_kernel_socket(int fd, const std::function<int(int)>& call) const {
  if (face_ == Face::kLibc) return call(fd);
  const int stand_in = from_libc(libc::socket(family_, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (stand_in < 0) return stand_in;
  recorded.apply_to(stand_in);
  const int result = call(stand_in);
  libc::close(stand_in);
  return result;
}

int DirectOptions::set(int fd, int level, int name, const void* value, socklen_t length,
                       bool may_resize) {
  return with_kernel_socket(fd, [&](int kernels) {
    if (libc::setsockopt(kernels, level, name, value, length) != 0) return -errno;
    const std::span bytes(static_cast<const std::byte*>(value), value != nullptr ? length : 0);
    recorded.record(level, name, bytes);
    waiting.note(level, name, bytes);
    const bool keeps_alive = int_option(kernels, SOL_SOCKET, SO_KEEPALIVE) != 0;
    recorded.keep_alive = keeps_alive
                              ? std::chrono::seconds(int_option(kernels, IPPROTO_TCP, TCP_KEEPIDLE))
                              : kForever;
    if (!may_resize || !is_buffer_size(level, name)) return 0;

    // The kernel's limits hold, except for rsockets' programs.
    const auto granted = static_cast<std::size_t>(int_option(kernels, level, name));
    Options& sizes = settings.options;
    (name == SO_SNDBUF ? sizes.send_buffer_bytes : sizes.receive_buffer_bytes) =
        face_ == Face::kLibc ? std::min(granted, Options::kMaxBufferBytes) : buffer_bytes(value);
    return 0;
  });
}

int DirectOptions::get(int fd, int level, int name, void* value, socklen_t* length) const {
  if (face_ == Face::kLibc || !is_buffer_size(level, name)) {
    return with_kernel_socket(fd, [&](int kernels) {
      return from_libc(libc::getsockopt(kernels, level, name, value, length));
    });
  }
  const Result<sockets::Settings> resolved = sockets::resolve(settings);
  const Options& sizes = resolved ? resolved->options : settings.options;
  const std::size_t bytes =
      name == SO_SNDBUF ? sizes.send_buffer_bytes : sizes.receive_buffer_bytes;
  return give(static_cast<int>(bytes), value, length);
}

int DirectOptions::give(int option, void* value, socklen_t* length) {
  *length = std::min<socklen_t>(*length, sizeof option);
  if (*length != 0) std::memcpy(value, &option, *length);
  return 0;
}

// The IPv6 wildcard has one class for both families.
void DirectOptions::choose_traffic_class(int fd, const Address& address) {
  with_kernel_socket(fd, [&](int kernels) {
    const bool is_ipv6 = unmapped(address).is_ipv6();
    std::optional<std::uint8_t> chosen = recorded.traffic_class(kernels, is_ipv6);
    if (!chosen && is_ipv6 && address.is_wildcard())
      chosen = recorded.traffic_class(kernels, false);
    settings.fabric.traffic_class = chosen ? chosen : settings::current().fabric.traffic_class;
    return 0;
  });
}

}  // namespace weir::posix
