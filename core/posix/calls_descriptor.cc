#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/posix/calls.h"
#include "core/posix/descriptor_limit.h"
#include "core/posix/dispatch.h"
#include "core/posix/libc.h"
#include "core/posix/life_cycle.h"
#include "core/posix/process.h"
#include "core/posix/reasons.h"
#include "core/posix/signals.h"

namespace weir::posix {
namespace {

[[gnu::noinline]] int close_known(int fd) {
  if (table::is_own(fd)) {
    if (!is_inside()) return to_libc(-EBADF);
    table::mark_own(fd, nullptr);
  } else {
    forget(fd);
  }
  return libc::close(fd);
}

// `copy` has the kernel copy `fd`, to `target` if that is not negative.
template <typename Copy>
int duplicate(int fd, int target, Copy copy) {
  if (table::is_own(fd) && !is_inside()) return to_libc(-EBADF);
  for (int round = 0; round < 2 && table::is_own(target) && !is_borrowing_memory(); ++round) {
    free_descriptors();
  }
  if (table::is_own(target) && !is_borrowing_memory()) return to_libc(-EBUSY);
  const bool replaces = target != fd && table::has_file(target);
  if (replaces && libc::fcntl(fd, F_GETFD) >= 0) forget(target);

  const int result = with_free_descriptor(copy);
  if (result < 0 || result == fd || !table::has_file(fd)) return result;
  if (is_borrowing_memory()) {
    note_childs_number(fd, result);
    return result;
  }
  {
    const Inside inside;
    table::duplicate(fd, result);
  }
  if (result <= STDERR_FILENO) hand_to_kernel(result, reasons::kStdio);
  return result;
}

}  // namespace

int close(int fd) { return table::peek(fd) == nullptr ? libc::close(fd) : close_known(fd); }

int close_range(unsigned first, unsigned last, int flags) {
  const auto by_kernel = [flags](unsigned from, unsigned to) {
    return static_cast<int>(system_call(SYS_close_range, from, to, flags));
  };
  if (!table::was_ever_used() || first > last || (flags & ~CLOSE_RANGE_UNSHARE) != 0) {
    return to_libc(by_kernel(first, last));
  }
  int result = 0;
  {
    const Inside inside;
    for (const int fd : table::known_numbers(first, last)) {
      if (table::has_file(fd)) close_known(fd);
    }
    // The bypass thread must open none between this list and the closing of the gaps.
    const auto still = Process::get().bypass_thread().hold_still();
    for (const int fd : table::known_numbers(first, last)) {
      if (!table::is_own(fd)) continue;
      const auto own = static_cast<unsigned>(fd);
      if (first < own && result == 0) result = by_kernel(first, own - 1);
      first = own + 1;
    }
    if (first <= last && result == 0) result = by_kernel(first, last);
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
  const auto copy = [=] { return libc::dup3(fd, target, flags); };
  return (flags & ~O_CLOEXEC) != 0 ? copy() : duplicate(fd, target, copy);
}

int fcntl(int fd, int command, void* argument) {
  const auto kernel = [=] { return libc::fcntl(fd, command, argument); };
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return duplicate(fd, -1, kernel);
  if (table::is_own(fd) && !is_inside()) return to_libc(-EBADF);
  if (command != F_GETFL && command != F_SETFL) return kernel();
  return dispatch(
      fd,
      [=](Socket& socket) {
        const auto flags = static_cast<int>(reinterpret_cast<std::uintptr_t>(argument));
        return command == F_GETFL ? socket.get_flags() : socket.set_flags(flags);
      },
      kernel);
}

int ioctl(int fd, unsigned long request, void* argument) {
  return dispatch(
      fd,
      [=](Socket& socket) {
        if ((request != FIONBIO && request != FIOASYNC) || argument == nullptr) {
          return socket.ioctl(request, argument);
        }
        const int flag = request == FIONBIO ? O_NONBLOCK : O_ASYNC;
        const auto others = static_cast<int>(system_call(SYS_fcntl, fd, F_GETFL)) & ~flag;
        return socket.set_flags(*static_cast<int*>(argument) != 0 ? others | flag : others);
      },
      [=] { return libc::ioctl(fd, request, argument); });
}

}  // namespace weir::posix
