// For the calls_*.cc files alone.
#pragma once

#include "tools/posix/answer.h"
#include "tools/posix/on_jump.h"
#include "tools/posix/socket.h"
#include "tools/posix/table.h"

namespace weir::posix {

// Calls `call` if `fd` is one of Weir's sockets.
template <typename Call>
Answer ask_socket(int fd, Call call) {
  table::Reference file = table::find(fd);
  const OnJump on_jump([&file] { file = {}; });
  auto* const socket = file.as<Socket>();
  return socket != nullptr ? Answer(call(*socket)) : kAskKernel;
}

// Out of line, so that a call on a descriptor that is not Weir's costs only the look-up.
template <typename Call, typename Kernel>
[[gnu::noinline]] auto ask_socket_or_kernel(int fd, Call call, Kernel kernel) {
  const Answer answer = ask_socket(fd, call);
  return answer ? to_libc<decltype(kernel())>(*answer) : kernel();
}

template <typename Call, typename Kernel>
auto dispatch(int fd, Call call, Kernel kernel) {
  return table::has_file(fd) ? ask_socket_or_kernel(fd, call, kernel) : kernel();
}

// As send() does it, with SIGPIPE, and recv(). The kernel is to be asked only if nothing has moved.
Answer send_on(Socket& socket, int fd, Pieces& pieces, int flags);
Answer receive_on(Socket& socket, int fd, Pieces& pieces, int flags);
ssize_t signal_if_broken(ssize_t result, int flags);

}  // namespace weir::posix
