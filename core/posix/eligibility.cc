#include "core/posix/eligibility.h"

#include <fcntl.h>
#include <link.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/posix/addresses.h"
#include "core/posix/libc.h"
#include "core/posix/own_descriptor.h"
#include "core/posix/reasons.h"
#include "core/posix/socket_options.h"
#include "core/settings/settings.h"

namespace weir::posix {
namespace {

struct KernelOption {
  int level;
  int name;
  int unset;  // What its first four bytes read as until it is set.
};

// An accepted socket may have inherited any of these.
constexpr std::array kKernelOptions{
    KernelOption{SOL_SOCKET, SO_RCVLOWAT, 1},     KernelOption{SOL_SOCKET, SO_PEEK_OFF, -1},
    KernelOption{SOL_SOCKET, SO_ZEROCOPY, 0},     KernelOption{SOL_SOCKET, SO_MAX_PACING_RATE, -1},
    KernelOption{SOL_SOCKET, SO_TIMESTAMP, 0},    KernelOption{SOL_SOCKET, SO_TIMESTAMPNS, 0},
    KernelOption{SOL_SOCKET, SO_TIMESTAMPING, 0}, KernelOption{SOL_SOCKET, SO_BINDTODEVICE, 0},
    KernelOption{IPPROTO_TCP, TCP_ULP, 0},        KernelOption{IPPROTO_TCP, TCP_INQ, 0},
    KernelOption{IPPROTO_TCP, TCP_REPAIR, 0}};

bool is_set(int fd, const KernelOption& option) {
  std::array<int, 8> value{};
  socklen_t length = sizeof value;
  return libc::getsockopt(fd, option.level, option.name, value.data(), &length) == 0 &&
         length != 0 && value[0] != option.unset;
}

std::uint8_t state_of(int fd) {
  tcp_info info{};
  socklen_t length = sizeof info;
  libc::getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
  return info.tcpi_state;
}

// Linux tells which sizes a program has chosen from 5.15 on.
void take_chosen_sizes(int fd, Options& sizes) {
  constexpr int kBufferLocks = 72;
  const int locks = int_option(fd, SOL_SOCKET, kBufferLocks);
  const auto size = [fd](int name) {
    return std::min(static_cast<std::size_t>(int_option(fd, SOL_SOCKET, name)),
                    Options::kMaxBufferBytes);
  };
  if ((locks & 1) != 0) sizes.send_buffer_bytes = size(SO_SNDBUF);
  if ((locks & 2) != 0) sizes.receive_buffer_bytes = size(SO_RCVBUF);
}

}  // namespace

bool needs_kernel(int level, int name) {
  return std::ranges::any_of(kKernelOptions, [&](const KernelOption& option) {
    return option.level == level && option.name == name;
  });
}

bool has_liburing() {
  const auto is_it = [](dl_phdr_info* library, std::size_t /*size*/, void* /*data*/) {
    return std::strstr(library->dlpi_name, "/liburing") != nullptr ? 1 : 0;
  };
  return dl_iterate_phdr(is_it, nullptr) != 0;
}

Result<bypass::Terms> terms_for(int fd, bypass::Role role) {
  const settings::Settings& settings = settings::current();
  bypass::Terms terms{.role = role,
                      .local = unmapped(local_address_of(fd)),
                      .peer = unmapped(peer_address_of(fd)),
                      .inode = socket_inode(fd),
                      .sizes = settings.sizes,
                      .fabric = settings.fabric,
                      .timeout = settings.connect_timeout};
  if (terms.peer.port() == 0 || int_option(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP) {
    return reasons::kNotConnected;
  }
  // A FIN from before the bypass would look like the peer's death.
  if (state_of(fd) != TCP_ESTABLISHED) return reasons::kShutDown;
  if (!settings.rules.allow_rdma(role == bypass::Role::kConnector ? terms.peer : terms.local)) {
    return reasons::kRule;
  }
  if ((libc::fcntl(fd, F_GETFL) & O_ASYNC) != 0 ||
      std::ranges::any_of(kKernelOptions, [fd](auto& option) { return is_set(fd, option); })) {
    return reasons::kNeedsKernel;
  }
  take_chosen_sizes(fd, terms.sizes);
  const int traffic_class = terms.peer.is_ipv6() ? int_option(fd, IPPROTO_IPV6, IPV6_TCLASS)
                                                 : int_option(fd, IPPROTO_IP, IP_TOS);
  if (traffic_class > 0) terms.fabric.traffic_class = static_cast<std::uint8_t>(traffic_class);
  return terms;
}

}  // namespace weir::posix
