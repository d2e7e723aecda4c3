// For the calls_*.cc files alone.
#pragma once

#include <csignal>

#include "core/posix/answer.h"
#include "core/posix/on_jump.h"
#include "core/posix/socket.h"
#include "core/posix/table.h"

namespace weir::posix {

// Calls `call` if `fd` is one of Weir's sockets of that kind, and otherwise, or if that says so,
// `kernel`. Out of line, so that a call on any other descriptor costs only the look-up.
template <typename Kind, typename Call, typename Kernel>
[[gnu::noinline]] auto ask_socket_or_kernel(int fd, Call call, Kernel kernel) {
  Answer answer = kAskKernel;
  {
    table::Reference file = table::find(fd);
    const OnJump on_jump([&file] { file = {}; });
    if (auto* const socket = file.as<Kind>()) answer = call(*socket);
  }
  return answer ? to_libc<decltype(kernel())>(*answer) : kernel();
}

template <typename Kind = Socket, typename Call, typename Kernel>
auto dispatch(int fd, Call call, Kernel kernel) {
  return table::has_file(fd) ? ask_socket_or_kernel<Kind>(fd, call, kernel) : kernel();
}

// A socket's work has reached its alarm.
void on_alarm(int fd);

// Makes a transfer by the kernel if the socket is the kernel's alone, and counts it.
template <typename Kernel>
[[gnu::always_inline]] inline bool transfer_by_kernel(table::Description& description, int fd,
                                                      Direction direction, Kernel kernel,
                                                      ssize_t& result) {
  KernelPath& path = description.paths.kernel;
  if (!path.is_open()) return false;
  {
    const KernelCall call(path, direction);
    if (!path.is_open()) return false;
    result = kernel(fd);
  }
  if (result > 0 && path.add_work(static_cast<std::size_t>(result))) on_alarm(fd);
  return true;
}

// A transfer on any descriptor. `kernel` makes the call as the program did, on the number that it
// is given. `call` answers for a socket, and is asked again if a bypass opens before the kernel can
// be.
template <typename Call, typename Kernel>
[[gnu::noinline]] ssize_t transfer_slowly(int fd, Direction direction, Call call, Kernel kernel) {
  table::Reference file = table::find(fd);
  const OnJump on_jump([&file] { file = {}; });
  auto* const socket = file.as<Socket>();
  if (socket == nullptr) return kernel(fd);
  for (;;) {
    socket->use();
    if (const Answer answer = call(*socket)) return to_libc<ssize_t>(*answer);
    const KernelCall in_kernel(socket->paths().kernel, direction);
    if (socket->side() != Side::kBoth) return kernel(socket->number());
  }
}

template <typename Call, typename Kernel>
ssize_t transfer(int fd, Direction direction, Call call, Kernel kernel) {
  table::Description* const slot = table::peek(fd);
  if (!table::has_file(slot)) return kernel(fd);
  if (ssize_t result = 0; transfer_by_kernel(*slot, fd, direction, kernel, result)) return result;
  return transfer_slowly(fd, direction, call, kernel);
}

inline ssize_t signal_if_broken(ssize_t result, int flags) {
  if (result == -EPIPE && (flags & MSG_NOSIGNAL) == 0) raise(SIGPIPE);
  return result;
}

}  // namespace weir::posix
