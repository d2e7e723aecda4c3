// libc's own functions. Where the preload is loaded, their plain names lead back to Weir.
#pragma once

#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <type_traits>
#include <utility>

namespace weir::posix::libc {

// It is looked up when first called, which may be before any constructor has run.
template <typename Signature>
class Function {
 public:
  constexpr explicit Function(const char* name) : name_(name) {}

  operator Signature*() {
    Signature* const found = found_.load(std::memory_order_relaxed);
    return found != nullptr ? found : find();
  }

  // An older libc may lack it.
  bool exists() { return static_cast<Signature*>(*this) != nullptr; }

 private:
  [[gnu::cold, gnu::noinline]] Signature* find() {
    auto* const found = reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, name_));
    found_.store(found, std::memory_order_relaxed);
    return found;
  }

  const char* name_;
  std::atomic<Signature*> found_ = nullptr;
};

#define WEIR_LIBC(name, ...) \
  inline constinit ::weir::posix::libc::Function<__VA_ARGS__> name { #name }

WEIR_LIBC(accept, int(int, sockaddr*, socklen_t*));
WEIR_LIBC(accept4, int(int, sockaddr*, socklen_t*, int));
WEIR_LIBC(bind, int(int, const sockaddr*, socklen_t));
WEIR_LIBC(close, int(int));
WEIR_LIBC(connect, int(int, const sockaddr*, socklen_t));
WEIR_LIBC(dup, int(int));
WEIR_LIBC(dup2, int(int, int));
WEIR_LIBC(dup3, int(int, int, int));
WEIR_LIBC(epoll_create1, int(int));
WEIR_LIBC(epoll_ctl, int(int, int, int, epoll_event*));
WEIR_LIBC(epoll_pwait, int(int, epoll_event*, int, int, const sigset_t*));
WEIR_LIBC(epoll_pwait2, int(int, epoll_event*, int, const timespec*, const sigset_t*));
WEIR_LIBC(epoll_wait, int(int, epoll_event*, int, int));
WEIR_LIBC(fcntl, int(int, int, ...));
WEIR_LIBC(getpeername, int(int, sockaddr*, socklen_t*));
WEIR_LIBC(getsockname, int(int, sockaddr*, socklen_t*));
WEIR_LIBC(getsockopt, int(int, int, int, void*, socklen_t*));
WEIR_LIBC(ioctl, int(int, unsigned long, ...));
WEIR_LIBC(listen, int(int, int));
WEIR_LIBC(poll, int(pollfd*, nfds_t, int));
WEIR_LIBC(ppoll, int(pollfd*, nfds_t, const timespec*, const sigset_t*));
WEIR_LIBC(pselect, int(int, fd_set*, fd_set*, fd_set*, const timespec*, const sigset_t*));
WEIR_LIBC(read, ssize_t(int, void*, size_t));
WEIR_LIBC(readv, ssize_t(int, const iovec*, int));
WEIR_LIBC(recvfrom, ssize_t(int, void*, size_t, int, sockaddr*, socklen_t*));
WEIR_LIBC(recvmmsg, int(int, mmsghdr*, unsigned, int, timespec*));
WEIR_LIBC(recvmsg, ssize_t(int, msghdr*, int));
WEIR_LIBC(select, int(int, fd_set*, fd_set*, fd_set*, timeval*));
WEIR_LIBC(sendfile, ssize_t(int, int, off_t*, size_t));
WEIR_LIBC(sendmmsg, int(int, mmsghdr*, unsigned, int));
WEIR_LIBC(sendmsg, ssize_t(int, const msghdr*, int));
WEIR_LIBC(sendto, ssize_t(int, const void*, size_t, int, const sockaddr*, socklen_t));
WEIR_LIBC(setsockopt, int(int, int, int, const void*, socklen_t));
WEIR_LIBC(shutdown, int(int, int));
WEIR_LIBC(sigaction, int(int, const struct ::sigaction*, struct ::sigaction*));
WEIR_LIBC(socket, int(int, int, int));
WEIR_LIBC(splice, ssize_t(int, off_t*, int, off_t*, size_t, unsigned));
WEIR_LIBC(syscall, long(long, ...));
WEIR_LIBC(write, ssize_t(int, const void*, size_t));
WEIR_LIBC(writev, ssize_t(int, const iovec*, int));

}  // namespace weir::posix::libc

namespace weir::posix {

inline constexpr long kKernelSignalSetBytes = 8;

// Returns a count or a negated errno. It keeps errno, and is no cancellation point.
template <typename... Arguments>
long system_call(long number, Arguments... arguments) {
  const auto word = [](auto argument) {
    if constexpr (std::is_pointer_v<decltype(argument)> ||
                  std::is_null_pointer_v<decltype(argument)>) {
      return reinterpret_cast<long>(static_cast<const volatile void*>(argument));
    } else {
      return static_cast<long>(argument);
    }
  };
  const int saved_errno = errno;
  const long result = libc::syscall(number, word(arguments)...);
  return result == -1 ? -std::exchange(errno, saved_errno) : result;
}

}  // namespace weir::posix
