// For contenders that know only POSIX sockets. A call that fails ends the program.
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>
#include <stdexcept>

#include "tools/bench/harness/end.h"

#define MUST(...) ::weir::bench::must(#__VA_ARGS__, (__VA_ARGS__))

namespace weir::bench {

template <typename Result>
Result must(const char* what, Result result) {
  if (result < 0) err(1, "%s", what);
  return result;
}

inline sockaddr_in address_of(const char* host, std::uint16_t port = 0) {
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {}, .sin_zero = {}};
  if (inet_pton(AF_INET, host, &address.sin_addr) != 1) errx(2, "%s is no IPv4 address", host);
  return address;
}

inline int turn_on(int fd, int level, int option) {
  const int on = 1;
  MUST(setsockopt(fd, level, option, &on, sizeof on));
  return fd;
}

// Port 0 is replaced by the system's choice.
inline int listen_at(sockaddr_in& address) {
  const int fd = turn_on(MUST(socket(AF_INET, SOCK_STREAM, 0)), SOL_SOCKET, SO_REUSEADDR);
  socklen_t length = sizeof address;
  MUST(bind(fd, reinterpret_cast<sockaddr*>(&address), length));
  MUST(listen(fd, SOMAXCONN));
  MUST(getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length));
  return fd;
}

inline int accept_from(int listener) {
  return turn_on(MUST(accept(listener, nullptr, nullptr)), IPPROTO_TCP, TCP_NODELAY);
}

inline int connect_to(const sockaddr_in& address) {
  const int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
  MUST(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address));
  return turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
}

inline void watch(int set, int fd) {
  epoll_event event{EPOLLIN, {.fd = fd}};
  MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
}

// An end that takes send(), recv() and close(), or rsockets' calls of the same shape.
template <auto kSend, auto kReceive, auto kClose>
class DescriptorEnd final : public End {
 public:
  DescriptorEnd(int descriptor, bool waits)
      : descriptor_(descriptor), flags_(waits ? 0 : MSG_DONTWAIT) {}
  DescriptorEnd(const DescriptorEnd&) = delete;
  DescriptorEnd& operator=(const DescriptorEnd&) = delete;
  ~DescriptorEnd() override { kClose(descriptor_); }

  std::size_t send(ConstBytes data) override {
    return moved(kSend(descriptor_, data.data(), data.size(), flags_));
  }
  std::size_t receive(Bytes room) override {
    return moved(kReceive(descriptor_, room.data(), room.size(), flags_));
  }

 private:
  static std::size_t moved(ssize_t result) {
    if (result > 0) return static_cast<std::size_t>(result);
    if (result == 0) throw std::runtime_error(kPeerLeft);
    if (errno != EAGAIN) err(1, "a transfer");
    return 0;
  }

  int descriptor_;
  int flags_;
};

}  // namespace weir::bench
