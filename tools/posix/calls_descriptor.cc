#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/posix/calls.h"
#include "tools/posix/dispatch.h"
#include "tools/posix/libc.h"
#include "tools/posix/life_cycle.h"
#include "tools/posix/signals.h"

namespace weir::posix {
namespace {

[[gnu::noinline]] int close_known(int fd) {
  if (table::is_own(fd) && !is_inside()) return to_libc(-EBADF);
  table::Reference file;
  {
    const Inside inside;
    file = table::remove(fd);
  }
  return libc::close(fd);
}

// `copy` has the kernel copy `fd`, to `target` if that is not negative.
template <typename Copy>
int duplicate(int fd, int target, Copy copy) {
  if (table::peek(fd) == nullptr && table::peek(target) == nullptr) return copy();
  if (table::is_own(fd)) return to_libc(-EBADF);
  if (table::is_own(target)) return to_libc(-EBUSY);
  int result = 0;
  {
    const Inside inside;
    result = table::duplicate(fd, [&] { return from_libc(copy()); });
  }
  // stdio is about to use it, and calls the kernel directly.
  if (result >= 0 && result <= STDERR_FILENO) hand_to_kernel(result);
  return to_libc(result);
}

void note_nonblocking(int fd, bool is_nonblocking) {
  const table::Reference file = table::find(fd);
  const Inside inside;
  if (auto* const socket = file.as<Socket>()) socket->set_nonblocking(is_nonblocking);
}

[[gnu::noinline]] int fcntl_known(int fd, int command, void* argument) {
  const auto call = [=] { return libc::fcntl(fd, command, argument); };
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return duplicate(fd, -1, call);
  if (table::is_own(fd) && !is_inside()) return to_libc(-EBADF);
  const int result = call();
  if (result != 0 || command != F_SETFL) return result;
  const auto flags = reinterpret_cast<std::uintptr_t>(argument);
  note_nonblocking(fd, (flags & O_NONBLOCK) != 0);
  if ((flags & O_ASYNC) != 0) hand_to_kernel(fd);  // Only the kernel sends SIGIO.
  return 0;
}

[[gnu::noinline]] int ioctl_known(int fd, unsigned long request, void* argument) {
  const Answer answer = ask_socket(fd, [&](Socket& socket) {
    if (request == FIONREAD) socket.use();
    return socket.control(request, argument);
  });
  if (answer) return to_libc(*answer);
  const int result = libc::ioctl(fd, request, argument);
  if (result != 0) return result;
  if (request == FIONBIO) note_nonblocking(fd, *static_cast<int*>(argument) != 0);
  if (request == FIOASYNC && *static_cast<int*>(argument) != 0) hand_to_kernel(fd);
  return 0;
}

}  // namespace

int close(int fd) { return table::peek(fd) == nullptr ? libc::close(fd) : close_known(fd); }

int close_range(unsigned first, unsigned last, int flags) {
  const auto by_kernel = [flags](unsigned from, unsigned to) {
    return static_cast<int>(libc::syscall(SYS_close_range, from, to, flags));
  };
  if (!table::was_ever_used() || first > last || (flags & ~CLOSE_RANGE_UNSHARE) != 0) {
    return by_kernel(first, last);
  }
  int result = 0;
  {
    const Inside inside;
    for (const int fd : table::known_numbers(first, last)) {
      if (!table::is_own(fd)) close_known(fd);
    }
    // Closing those may have closed some of Weir's own, or opened some.
    for (const int fd : table::known_numbers(first, last)) {
      const auto own = static_cast<unsigned>(fd);
      if (first < own && result == 0) result = from_libc(by_kernel(first, own - 1));
      first = own + 1;
    }
    if (first <= last && result == 0) result = from_libc(by_kernel(first, last));
  }
  return to_libc(result);
}

int dup(int fd) {
  return duplicate(fd, -1, [=] { return libc::dup(fd); });
}

int dup2(int fd, int target) {
  return duplicate(fd, target, [=] { return libc::dup2(fd, target); });
}

int dup3(int fd, int target, int flags) {
  return duplicate(fd, target, [=] { return libc::dup3(fd, target, flags); });
}

int fcntl(int fd, int command, void* argument) {
  if (table::peek(fd) == nullptr) return libc::fcntl(fd, command, argument);
  return fcntl_known(fd, command, argument);
}

int ioctl(int fd, unsigned long request, void* argument) {
  if (!table::has_file(fd)) return libc::ioctl(fd, request, argument);
  return ioctl_known(fd, request, argument);
}

}  // namespace weir::posix
