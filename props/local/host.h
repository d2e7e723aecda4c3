// For tests of loopback sockets on real threads. A test that has no Host has no thread of Weir's,
// so it may fork first and make one on each side.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <thread>
#include <utility>
#include <vector>

#include "backends/linux/runtime.h"
#include "backends/shm/transport.h"
#include "core/socket/progress.h"
#include "props/pattern/pattern.h"
#include "weir/stack.h"

namespace weir::props::local {

inline Address loopback(std::uint16_t port = 0) {
  return Address::parse("127.0.0.1:0")->with_port(port);
}

struct Host {
  explicit Host(sockets::Tuning tuning = {}) : progress(transport, runtime, tuning) {}

  // The connector, and then the acceptor.
  std::pair<Socket, Socket> connect(Listener& listener, const Options& options = {}) {
    Socket client = stack.connect(listener.local_address(), options).value();
    return {std::move(client), listener.accept().value()};
  }
  std::pair<Socket, Socket> pair(const Options& options = {}) {
    Listener listener = stack.listen(loopback(), options).value();
    return connect(listener, options);
  }

  os::Runtime runtime;
  shm::Transport transport;
  sockets::Progress progress;
  Stack stack{progress};
};

// These two return whether the pattern's first `bytes` went through.
inline bool sends(Socket& socket, std::size_t bytes) {
  const Result<std::size_t> sent = socket.send(pattern(bytes));
  return sent && *sent == bytes;
}
inline bool receives(Socket& socket, std::size_t bytes) {
  std::vector<std::byte> room(bytes);
  const Result<std::size_t> received = socket.receive(room, {.wait_all = true});
  return received && *received == bytes && matching_bytes(0, 0, room) == bytes;
}

// How the input ends, if no byte is left: std::errc{} for a clean end.
inline std::errc end_of(Socket& socket) {
  std::byte byte{};
  const Result<std::size_t> received = socket.receive({&byte, 1});
  return received && *received != 0 ? std::errc::message_size : received.error().code();
}

// The time only bounds a failure.
template <typename Condition>
bool eventually(Condition holds) {
  for (int i = 0; i < 30'000; ++i) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

inline std::ptrdiff_t open_descriptors() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
}

}  // namespace weir::props::local
