// Sockets on the stand-in device, for this folder's tests.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "props/stand_in/device_address.h"
#include "tools/posix/calls.h"
#include "tools/posix/process.h"

namespace weir::posix {

inline const Address kAnyPort = stand_in::any_port();

inline Address name_of(int fd) {
  sockaddr_in raw{};
  socklen_t length = sizeof raw;
  posix::getsockname(fd, reinterpret_cast<sockaddr*>(&raw), &length);
  return Address::from_sockaddr(reinterpret_cast<sockaddr*>(&raw), length).value();
}

inline int listening(int fd = posix::socket(AF_INET, SOCK_STREAM, 0),
                     const Address& local = kAnyPort) {
  EXPECT_EQ(posix::bind(fd, local.as_sockaddr(), local.sockaddr_length()), 0);
  EXPECT_EQ(posix::listen(fd, 4), 0);
  return fd;
}

inline int connecting(const Address& server, int flags = 0, Paths paths = Paths::kEither) {
  const int fd = posix::socket(AF_INET, SOCK_STREAM | flags, 0, paths);
  const int result = posix::connect(fd, server.as_sockaddr(), server.sockaddr_length());
  EXPECT_EQ(result == 0 ? 0 : errno, flags == 0 ? 0 : EINPROGRESS);
  return fd;
}

inline int accept_from(int listener) { return posix::accept4(listener, nullptr, nullptr, 0); }

inline void say(int fd, const std::string& text) { posix::write(fd, text.data(), text.size()); }

inline std::string hear(int fd, std::size_t size = 1) {
  std::string text(size, ' ');
  const ssize_t count = posix::recvfrom(fd, text.data(), size, MSG_WAITALL, nullptr, nullptr);
  return count < 0 ? "errno " + std::to_string(errno) : text.substr(0, static_cast<size_t>(count));
}

// A connection that is still closing holds a port, and perhaps a lock that a child would inherit.
inline void let_earlier_tests_end() { Process::get().progress().finish(); }

}  // namespace weir::posix
