#pragma once

#include <cstddef>
#include <span>

#include "weir/address.h"
#include "weir/fabric.h"
#include "weir/options.h"
#include "weir/result.h"
#include "weir/socket.h"

namespace weir {

namespace sockets {
class Progress;
}  // namespace sockets

// What a socket is ready for, as POLLIN, POLLOUT, POLLRDHUP, POLLHUP and POLLERR say for TCP.
struct Readiness {
  bool readable = false;  // Of a listener: accept() will not wait.
  bool writable = false;
  bool input_ended = false;
  bool hung_up = false;  // Reported whether wanted or not.
  bool failed = false;   // Likewise.

  bool operator==(const Readiness&) const = default;
};

// Names a socket or a listener. An entry with neither is skipped; one that is not open has failed.
struct PollEntry {
  Socket* socket = nullptr;
  Listener* listener = nullptr;
  Readiness wanted{};
  Readiness ready{};
};

// One host's sockets. Code that takes a Stack& runs unchanged on real adapters (<weir/verbs.h>)
// and on simulated ones (<weir/world.h>). Any thread may call it.
class Stack {
 public:
  static constexpr int kDefaultBacklog = 1024;

  explicit Stack(sockets::Progress& progress) : progress_(progress) {}  // For the backends.
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;

  // Port 0 picks a free one. While `backlog` connections wait for accept(), more are refused.
  Result<Listener> listen(const Address& local, const Options& options = {},
                          int backlog = kDefaultBacklog);

  Result<Socket> connect(const Address& peer, const Options& options = {},
                         Duration timeout = kForever);

  // Does not wait. The socket becomes writable when the outcome is known, and status() tells it.
  Result<Socket> start_connect(const Address& peer, const Options& options = {});

  // The same three, with a traffic class or other FabricOptions.
  Result<Listener> listen(const Address& local, const Options& options, const FabricOptions& fabric,
                          int backlog = kDefaultBacklog);
  Result<Socket> connect(const Address& peer, const Options& options, const FabricOptions& fabric,
                         Duration timeout = kForever);
  Result<Socket> start_connect(const Address& peer, const Options& options,
                               const FabricOptions& fabric);

  // Waits until an entry is ready, and returns how many are: zero if the time-out passed.
  Result<std::size_t> poll(std::span<PollEntry> entries, Duration timeout = kForever);

  // The host's monotonic clock, which on a simulated host is simulated time.
  [[nodiscard]] Duration now() const;
  void sleep_for(Duration duration);

 private:
  sockets::Progress& progress_;
};

}  // namespace weir
