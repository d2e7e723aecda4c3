// Runtimes make these calls by number, mostly because libc once lacked them.
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <optional>
#include <utility>

#include "core/posix/calls.h"
#include "core/posix/direct.h"
#include "core/posix/libc.h"
#include "core/posix/life_cycle.h"
#include "core/posix/signals.h"
#include "core/settings/settings.h"
#include "tools/preload/export.h"

namespace weir::preload {
namespace {

using Arguments = std::array<long, 6>;

// Nothing says how many there are, so all six are read, as libc does. If the caller gave fewer, the
// last is whatever lies on its stack.
[[gnu::no_sanitize_address]] Arguments read_all(va_list list) {
  return {va_arg(list, long), va_arg(list, long), va_arg(list, long),
          va_arg(list, long), va_arg(list, long), va_arg(list, long)};
}

// Stands for whichever type the function takes.
struct Word {
  template <typename Value>
  operator Value() const {
    if constexpr (std::is_pointer_v<Value>) {
      return reinterpret_cast<Value>(value);
    } else {
      return static_cast<Value>(value);
    }
  }

  long value;
};

template <typename Result, typename... Parameters>
long call(Result (*function)(Parameters...), const Arguments& arguments) {
  return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return function(Word{arguments[kIndex]}...);
  }
  (std::index_sequence_for<Parameters...>{});
}

// Those whose first argument is one of Weir's files.
std::optional<long> on_file(long number, const Arguments& a) {
  switch (number) {
    case SYS_read:
      return call(posix::read, a);
    case SYS_readv:
      return call(posix::readv, a);
    case SYS_recvfrom:
      return call(posix::recvfrom, a);
    case SYS_recvmsg:
      return call(posix::recvmsg, a);
    case SYS_recvmmsg:
      return call(posix::recvmmsg, a);
    case SYS_write:
      return call(posix::write, a);
    case SYS_writev:
      return call(posix::writev, a);
    case SYS_sendto:
      return call(posix::sendto, a);
    case SYS_sendfile:
      return call(posix::sendfile, a);
    case SYS_connect:
      return call(posix::connect, a);
    case SYS_shutdown:
      return call(posix::shutdown, a);
    case SYS_setsockopt:
      return call(posix::setsockopt, a);
    case SYS_fcntl:
      return call(posix::fcntl, a);
    case SYS_ioctl:
      return call(posix::ioctl, a);
    case SYS_dup:
      return call(posix::dup, a);
    case SYS_epoll_pwait:
      return call(posix::epoll_pwait, a);
    case SYS_epoll_pwait2:
      return call(posix::epoll_pwait2, a);
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
      return call(posix::epoll_pwait, {a[0], a[1], a[2], a[3], 0, 0});
#endif
    default:
      return std::nullopt;
  }
}

bool makes_a_process(std::uint64_t flags) { return (flags & (CLONE_VM | CLONE_FILES)) == 0; }

template <typename Kernel>
long on_anything(long number, const Arguments& a, const Kernel& kernel) {
  switch (number) {
    case SYS_close:
      return posix::is_known(static_cast<int>(a[0])) ? call(posix::close, a) : kernel();
    case SYS_close_range:
      return call(posix::close_range, a);
    case SYS_dup3:
      return call(posix::dup3, a);
    case SYS_accept4:
      return call(posix::accept4, a);
    case SYS_sendmsg:
      return call(posix::sendmsg, a);
    case SYS_sendmmsg:
      return call(posix::sendmmsg, a);
    case SYS_splice:
      return call(posix::splice, a);
    case SYS_ppoll:
      return call(posix::ppoll, a);
    case SYS_epoll_ctl:
      return call(posix::epoll_ctl, a);
#ifdef SYS_poll
    case SYS_poll:
      return call(posix::poll, a);
    case SYS_dup2:
      return call(posix::dup2, a);
    case SYS_fork:
      return posix::fork_without_handlers(std::cref(kernel));
#endif
    case SYS_clone:
      // A child with a stack of its own does not return here.
      if (!makes_a_process(static_cast<std::uint64_t>(a[0])) || a[1] != 0) return kernel();
      return posix::fork_without_handlers(std::cref(kernel));
    case SYS_clone3: {
      const auto* const given = reinterpret_cast<const clone_args*>(a[0]);
      if (given == nullptr || !makes_a_process(given->flags) || given->stack != 0) return kernel();
      return posix::fork_without_handlers(std::cref(kernel));
    }
    case SYS_exit_group:
      posix::finish_process();
      return kernel();
    case SYS_capset:  // libcap's way.
      return posix::change_credentials(std::cref(kernel));
    case SYS_unshare:
    case SYS_setns:
      return posix::change_namespaces(std::cref(kernel));
    case SYS_seccomp:
      // libseccomp probes the kernel with calls that have no filter.
      if (a[0] == SECCOMP_SET_MODE_FILTER ? a[2] != 0
                                          : a[0] == SECCOMP_SET_MODE_STRICT && a[1] == 0) {
        posix::stop_for_seccomp();
      }
      return kernel();
    case SYS_io_uring_setup:
      // What goes through a ring would miss Weir. A runtime that makes this call by number, as
      // libuv does for its epoll sets, does without one on an older kernel.
      if (!settings::current().require_rdma && posix::end_bypasses_for_good()) return kernel();
      errno = ENOSYS;
      return -1;
    default:
      return kernel();
  }
}

}  // namespace

WEIR_EXPORT(long, syscall, (long number, ...)) {
  va_list list;
  va_start(list, number);
  const Arguments a = read_all(list);
  va_end(list);
  const auto kernel = [&] {
    return posix::libc::syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
  };
  if (number == SYS_futex || (posix::is_inside() && number != SYS_close)) return kernel();
  const std::optional<long> result =
      posix::is_weirs(static_cast<int>(a[0])) ? on_file(number, a) : std::nullopt;
  return result ? *result : on_anything(number, a, kernel);
}

}  // namespace weir::preload
