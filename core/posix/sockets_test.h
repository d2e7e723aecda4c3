// Sockets on the stand-in device's address, for this folder's tests.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <optional>
#include <string>

#include "backends/linux/status/listing.h"
#include "core/posix/calls.h"
#include "core/posix/life_cycle.h"
#include "core/posix/process.h"
#include "props/stand_in/device_address.h"

namespace weir::posix {

inline const Address kAnyPort = stand_in::any_port();

inline Address name_of(int fd) {
  sockaddr_in raw{};
  socklen_t length = sizeof raw;
  posix::getsockname(fd, reinterpret_cast<sockaddr*>(&raw), &length);
  return Address::from_sockaddr(reinterpret_cast<sockaddr*>(&raw), length).value();
}

inline int tcp_socket(Face face = Face::kLibc) {
  return posix::socket(AF_INET, SOCK_STREAM, 0, face);
}

inline int listening(int fd = tcp_socket(), const Address& local = kAnyPort) {
  EXPECT_EQ(posix::bind(fd, local.as_sockaddr(), local.sockaddr_length()), 0);
  EXPECT_EQ(posix::listen(fd, 4), 0);
  return fd;
}

inline int connecting(const Address& server, Face face = Face::kLibc) {
  const int fd = tcp_socket(face);
  EXPECT_EQ(posix::connect(fd, server.as_sockaddr(), server.sockaddr_length()), 0) << errno;
  return fd;
}

inline int accept_from(int listener) { return posix::accept4(listener, nullptr, nullptr, 0); }

inline void say(int fd, const std::string& text) { posix::write(fd, text.data(), text.size()); }

inline std::string hear(int fd, std::size_t size = 1) {
  std::string text(size, ' ');
  const ssize_t count = posix::recvfrom(fd, text.data(), size, MSG_WAITALL, nullptr, nullptr);
  return count < 0 ? "errno " + std::to_string(errno) : text.substr(0, static_cast<size_t>(count));
}

// Keeps a connection busy until both directions take a bypass.
inline bool open_bypass(int client, int server) {
  const auto exchange = [=] {
    say(client, "?");
    say(server, hear(server));
    return hear(client) == "?";
  };
  const auto is_open = [&] { return exchange() && needs_weir(client) && needs_weir(server); };
  return poll_until(std::chrono::seconds(30), is_open) && exchange() && exchange();
}

template <typename Body>
pid_t in_child(Body body) {
  const pid_t child = fork();
  if (child != 0) return child;
  const bool succeeded = body();
  finish_process();
  _exit(succeeded ? 0 : 1);
}

inline bool succeeds(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

// As `weir stat` shows it.
inline std::optional<status::Line> line_of(int fd) {
  for (const status::Line& line : status::list_sockets()) {
    if (line.pid == getpid() && line.socket.descriptor == fd) return line;
  }
  return std::nullopt;
}

// A connection that is still closing holds a port, and perhaps a lock that a child would inherit.
inline void let_earlier_tests_end() {
  Process::get().direct().finish();
  const BypassThread::Pause pause(Process::get().bypass_thread());
}

}  // namespace weir::posix
