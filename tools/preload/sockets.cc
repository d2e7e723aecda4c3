// libc's names for the calls on sockets and descriptors, with the fortified and 64-bit ones.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>

#include "core/posix/calls.h"
#include "core/posix/direct.h"
#include "core/posix/libc.h"
#include "tools/preload/export.h"
#include "tools/preload/streams.h"

extern "C" [[noreturn]] void weir_buffer_overflow() __asm__("__chk_fail");

namespace weir::preload {
namespace {

WEIR_LIBC(epoll_create, int(int));
WEIR_LIBC(closefrom, void(int));
WEIR_LIBC(preadv2, ssize_t(int, const iovec*, int, off_t, int));
WEIR_LIBC(pwritev2, ssize_t(int, const iovec*, int, off_t, int));

void check_room(size_t wanted, size_t room) {
  if (wanted > room) weir_buffer_overflow();
}

// The last argument of fcntl() and ioctl() is a number, a pointer, or absent. libc too reads it so.
#define WEIR_LAST_ARGUMENT(previous)               \
  va_list arguments;                               \
  va_start(arguments, previous);                   \
  void* const argument = va_arg(arguments, void*); \
  va_end(arguments)

msghdr message_of(const iovec* pieces, int count) {
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(pieces);
  message.msg_iovlen = static_cast<size_t>(count);
  return message;
}

// Which flags a socket takes depends on the kernel, so ask it, once for each. False sets errno.
bool kernel_takes(int flags) {
  static std::atomic<int> taken = 0;
  if ((flags & ~taken) == 0) return true;
  const int error_before = errno;
  const int probe = posix::libc::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  char byte = 0;
  const iovec piece{&byte, 1};
  const int answer = preadv2(probe, &piece, 1, -1, flags) < 0 ? errno : 0;
  posix::libc::close(probe);
  if (answer == ENOTCONN) taken |= flags;
  const bool is_refused = answer == EOPNOTSUPP || answer == EINVAL;
  errno = is_refused ? answer : error_before;
  return !is_refused;
}

// With an offset of -1, these are readv() and writev() with flags.
ssize_t read_with_flags(int fd, const iovec* pieces, int count, off_t offset, int flags) {
  if (offset != -1 || !posix::is_weirs(fd)) return preadv2(fd, pieces, count, offset, flags);
  if (!kernel_takes(flags)) return -1;
  if ((flags & RWF_NOWAIT) == 0) return posix::readv(fd, pieces, count);
  msghdr message = message_of(pieces, count);
  return posix::recvmsg(fd, &message, MSG_DONTWAIT);
}

ssize_t write_with_flags(int fd, const iovec* pieces, int count, off_t offset, int flags) {
  if (offset != -1 || !posix::is_weirs(fd)) return pwritev2(fd, pieces, count, offset, flags);
  if (!kernel_takes(flags)) return -1;
  if ((flags & RWF_NOWAIT) == 0) return posix::writev(fd, pieces, count);
  const msghdr message = message_of(pieces, count);
  return posix::sendmsg(fd, &message, MSG_DONTWAIT);
}

}  // namespace

WEIR_EXPORT(int, socket, (int domain, int type, int protocol)) {
  return posix::socket(domain, type, protocol);
}
WEIR_EXPORT(int, bind, (int fd, const sockaddr* address, socklen_t length)) {
  return posix::bind(fd, address, length);
}
WEIR_EXPORT(int, listen, (int fd, int backlog)) { return posix::listen(fd, backlog); }
WEIR_EXPORT(int, accept, (int fd, sockaddr* address, socklen_t* length)) {
  return posix::accept4(fd, address, length, 0);
}
WEIR_EXPORT(int, accept4, (int fd, sockaddr* address, socklen_t* length, int flags)) {
  return posix::accept4(fd, address, length, flags);
}
WEIR_EXPORT(int, connect, (int fd, const sockaddr* address, socklen_t length)) {
  return posix::connect(fd, address, length);
}
WEIR_EXPORT(int, sockatmark, (int fd)) {
  int is_at_mark = 0;
  return posix::ioctl(fd, SIOCATMARK, &is_at_mark) < 0 ? -1 : is_at_mark;
}
WEIR_EXPORT(int, shutdown, (int fd, int how)) { return posix::shutdown(fd, how); }
WEIR_EXPORT(int, getsockname, (int fd, sockaddr* address, socklen_t* length)) {
  return posix::getsockname(fd, address, length);
}
WEIR_EXPORT(int, getpeername, (int fd, sockaddr* address, socklen_t* length)) {
  return posix::getpeername(fd, address, length);
}
WEIR_EXPORT(int, setsockopt, (int fd, int level, int name, const void* value, socklen_t length)) {
  return posix::setsockopt(fd, level, name, value, length);
}
WEIR_EXPORT(int, getsockopt, (int fd, int level, int name, void* value, socklen_t* length)) {
  return posix::getsockopt(fd, level, name, value, length);
}

WEIR_EXPORT(ssize_t, read, (int fd, void* buffer, size_t size)) {
  return posix::read(fd, buffer, size);
}
WEIR_EXPORT(ssize_t, __read_chk, (int fd, void* buffer, size_t size, size_t room)) {
  check_room(size, room);
  return posix::read(fd, buffer, size);
}
WEIR_EXPORT(ssize_t, readv, (int fd, const iovec* pieces, int count)) {
  return posix::readv(fd, pieces, count);
}
WEIR_EXPORT(ssize_t, preadv2, (int fd, const iovec* pieces, int count, off_t offset, int flags)) {
  return read_with_flags(fd, pieces, count, offset, flags);
}
WEIR_EXPORT(ssize_t, preadv64v2,
            (int fd, const iovec* pieces, int count, off_t offset, int flags)) {
  return read_with_flags(fd, pieces, count, offset, flags);
}
WEIR_EXPORT(ssize_t, recv, (int fd, void* buffer, size_t size, int flags)) {
  return posix::recvfrom(fd, buffer, size, flags, nullptr, nullptr);
}
WEIR_EXPORT(ssize_t, __recv_chk, (int fd, void* buffer, size_t size, size_t room, int flags)) {
  check_room(size, room);
  return posix::recvfrom(fd, buffer, size, flags, nullptr, nullptr);
}
WEIR_EXPORT(ssize_t, recvfrom,
            (int fd, void* buffer, size_t size, int flags, sockaddr* from, socklen_t* length)) {
  return posix::recvfrom(fd, buffer, size, flags, from, length);
}
WEIR_EXPORT(ssize_t, __recvfrom_chk,
            (int fd, void* buffer, size_t size, size_t room, int flags, sockaddr* from,
             socklen_t* length)) {
  check_room(size, room);
  return posix::recvfrom(fd, buffer, size, flags, from, length);
}
WEIR_EXPORT(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  return posix::recvmsg(fd, message, flags);
}
WEIR_EXPORT(int, recvmmsg,
            (int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout)) {
  return posix::recvmmsg(fd, messages, count, flags, timeout);
}

WEIR_EXPORT(ssize_t, write, (int fd, const void* data, size_t size)) {
  return posix::write(fd, data, size);
}
WEIR_EXPORT(ssize_t, writev, (int fd, const iovec* pieces, int count)) {
  return posix::writev(fd, pieces, count);
}
WEIR_EXPORT(ssize_t, pwritev2, (int fd, const iovec* pieces, int count, off_t offset, int flags)) {
  return write_with_flags(fd, pieces, count, offset, flags);
}
WEIR_EXPORT(ssize_t, pwritev64v2,
            (int fd, const iovec* pieces, int count, off_t offset, int flags)) {
  return write_with_flags(fd, pieces, count, offset, flags);
}
WEIR_EXPORT(ssize_t, send, (int fd, const void* data, size_t size, int flags)) {
  return posix::sendto(fd, data, size, flags, nullptr, 0);
}
WEIR_EXPORT(ssize_t, sendto,
            (int fd, const void* data, size_t size, int flags, const sockaddr* to,
             socklen_t length)) {
  return posix::sendto(fd, data, size, flags, to, length);
}
WEIR_EXPORT(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  return posix::sendmsg(fd, message, flags);
}
WEIR_EXPORT(int, sendmmsg, (int fd, mmsghdr* messages, unsigned count, int flags)) {
  return posix::sendmmsg(fd, messages, count, flags);
}
WEIR_EXPORT(ssize_t, sendfile, (int out, int in, off_t* offset, size_t size)) {
  return posix::sendfile(out, in, offset, size);
}
WEIR_EXPORT(ssize_t, sendfile64, (int out, int in, off_t* offset, size_t size)) {
  return posix::sendfile(out, in, offset, size);
}
WEIR_EXPORT(ssize_t, splice,
            (int in, off_t* in_offset, int out, off_t* out_offset, size_t size, unsigned flags)) {
  return posix::splice(in, in_offset, out, out_offset, size, flags);
}

WEIR_EXPORT(int, close, (int fd)) { return posix::close(fd); }
WEIR_EXPORT(int, close_range, (unsigned first, unsigned last, int flags)) {
  return posix::close_range(first, last, flags);
}
WEIR_EXPORT(void, closefrom, (int first)) {
  if (posix::close_range(first < 0 ? 0 : static_cast<unsigned>(first), ~0U, 0) != 0)
    closefrom(first);
}
WEIR_EXPORT(int, dup, (int fd)) { return follow_standard_stream(posix::dup(fd)); }
WEIR_EXPORT(int, dup2, (int fd, int target)) {
  return follow_standard_stream(posix::dup2(fd, target));
}
WEIR_EXPORT(int, dup3, (int fd, int target, int flags)) {
  return follow_standard_stream(posix::dup3(fd, target, flags));
}
WEIR_EXPORT(int, fcntl, (int fd, int command, ...)) {
  WEIR_LAST_ARGUMENT(command);
  return posix::fcntl(fd, command, argument);
}
WEIR_EXPORT(int, fcntl64, (int fd, int command, ...)) {
  WEIR_LAST_ARGUMENT(command);
  return posix::fcntl(fd, command, argument);
}
WEIR_EXPORT(int, ioctl, (int fd, unsigned long request, ...)) {
  WEIR_LAST_ARGUMENT(request);
  return posix::ioctl(fd, request, argument);
}

WEIR_EXPORT(int, poll, (pollfd * entries, nfds_t count, int timeout)) {
  return posix::poll(entries, count, timeout);
}
WEIR_EXPORT(int, __poll_chk, (pollfd * entries, nfds_t count, int timeout, size_t room)) {
  check_room(count, room / sizeof *entries);
  return posix::poll(entries, count, timeout);
}
WEIR_EXPORT(int, ppoll,
            (pollfd * entries, nfds_t count, const timespec* timeout, const sigset_t* mask)) {
  return posix::ppoll(entries, count, timeout, mask);
}
WEIR_EXPORT(int, __ppoll_chk,
            (pollfd * entries, nfds_t count, const timespec* timeout, const sigset_t* mask,
             size_t room)) {
  check_room(count, room / sizeof *entries);
  return posix::ppoll(entries, count, timeout, mask);
}
WEIR_EXPORT(int, select,
            (int count, fd_set* read, fd_set* write, fd_set* except, timeval* timeout)) {
  return posix::select(count, read, write, except, timeout);
}
WEIR_EXPORT(int, pselect,
            (int count, fd_set* read, fd_set* write, fd_set* except, const timespec* timeout,
             const sigset_t* mask)) {
  return posix::pselect(count, read, write, except, timeout, mask);
}

WEIR_EXPORT(int, epoll_create, (int size)) {
  return size > 0 ? posix::epoll_create1(0) : epoll_create(size);
}
WEIR_EXPORT(int, epoll_create1, (int flags)) { return posix::epoll_create1(flags); }
WEIR_EXPORT(int, epoll_ctl, (int epoll, int operation, int fd, epoll_event* event)) {
  return posix::epoll_ctl(epoll, operation, fd, event);
}
WEIR_EXPORT(int, epoll_wait, (int epoll, epoll_event* events, int most, int timeout)) {
  return posix::epoll_pwait(epoll, events, most, timeout, nullptr);
}
WEIR_EXPORT(int, epoll_pwait,
            (int epoll, epoll_event* events, int most, int timeout, const sigset_t* mask)) {
  return posix::epoll_pwait(epoll, events, most, timeout, mask);
}
WEIR_EXPORT(int, epoll_pwait2,
            (int epoll, epoll_event* events, int most, const timespec* timeout,
             const sigset_t* mask)) {
  return posix::epoll_pwait2(epoll, events, most, timeout, mask);
}

}  // namespace weir::preload
