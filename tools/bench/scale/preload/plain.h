// What the measuring programs share. They know nothing of Weir.
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <vector>

#define MUST(...) ::weir::scale::must(#__VA_ARGS__, (__VA_ARGS__))

namespace weir::scale {

template <typename Result>
Result must(const char* what, Result result) {
  if (result < 0) err(1, "%s", what);
  return result;
}

template <typename Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// On a port of the system's choice, which goes into `address`.
inline int listen_at(const char* host, sockaddr_in& address) {
  address = {.sin_family = AF_INET, .sin_port = 0, .sin_addr = {}, .sin_zero = {}};
  if (inet_pton(AF_INET, host, &address.sin_addr) != 1) errx(2, "%s is no IPv4 address", host);
  const int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
  socklen_t length = sizeof address;
  MUST(bind(fd, reinterpret_cast<sockaddr*>(&address), length));
  MUST(listen(fd, SOMAXCONN));
  MUST(getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length));
  return fd;
}

inline int without_delay(int fd) {
  const int on = 1;
  MUST(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
  return fd;
}

inline int connect_to(const sockaddr_in& address) {
  const int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
  MUST(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address));
  return without_delay(fd);
}

inline void watch(int set, int fd) {
  epoll_event event{EPOLLIN, {.fd = fd}};
  MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
}

}  // namespace weir::scale
