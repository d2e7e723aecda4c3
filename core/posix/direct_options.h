#pragma once

#include <sys/socket.h>

#include <functional>
#include <optional>

#include "core/posix/calls.h"
#include "core/posix/socket_options.h"
#include "core/socket/settings.h"

namespace weir::posix {

// A direct socket's options, and what they make of its connection. An accepted socket has a copy of
// its listener's. `fd` is the socket's number.
class DirectOptions {
 public:
  DirectOptions(int family, Face face, bool is_nonblocking);

  [[nodiscard]] int family() const { return family_; }
  [[nodiscard]] Face face() const { return face_; }

  // Calls `call` on a kernel TCP socket that has these options. An rsocket has none of its own.
  int with_kernel_socket(int fd, const std::function<int(int)>& call) const;

  // These return as system calls do. The buffers' sizes count only while `may_resize`.
  int set(int fd, int level, int name, const void* value, socklen_t length, bool may_resize);
  int get(int fd, int level, int name, void* value, socklen_t* length) const;
  static int give(int option, void* value, socklen_t* length);

  // Takes the traffic class for a peer at `address`, or for a listener that has it.
  void choose_traffic_class(int fd, const Address& address);

  sockets::Settings settings;
  WaitOptions waiting;
  SocketOptions recorded;

 private:
  int family_;
  Face face_;
};

}  // namespace weir::posix
