// The calls of <rdma/rsocket.h> that TCP has too.
#include "core/posix/calls.h"

#include <rdma/rsocket.h>

#include <atomic>
#include <cstdarg>

#include "core/settings/log.h"
#include "tools/rsocket/conventions.h"
#include "tools/rsocket/iomap.h"
#include "tools/rsocket/repoll.h"

namespace weir::rsockets {
namespace {

ssize_t after_send(ssize_t result) { return result < 0 ? fail_to_send(errno) : result; }

int refuse_datagrams() {
  if (static std::atomic_flag has_warned; !has_warned.test_and_set()) {
    settings::warn(
        "libweir-rsocket has no datagram sockets; use SOCK_STREAM, or run this program on "
        "librdmacm's own rsockets");
  }
  return fail(ENOTSUP);
}

}  // namespace

extern "C" {

int rsocket(int domain, int type, int protocol) {
  const int kind = type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (kind == SOCK_DGRAM) return refuse_datagrams();
  if ((domain != AF_INET && domain != AF_INET6) || kind != SOCK_STREAM ||
      (protocol != 0 && protocol != IPPROTO_TCP)) {
    return fail(ENOTSUP);
  }
  posix::use_shared_memory();
  return posix::socket(domain, type, protocol, posix::Face::kRsockets);
}

int rbind(int socket, const sockaddr* addr, socklen_t addrlen) {
  return on_rsocket<posix::bind>(socket, addr, addrlen);
}

int rlisten(int socket, int backlog) { return on_rsocket<posix::listen>(socket, backlog); }

int raccept(int socket, sockaddr* addr, socklen_t* addrlen) {
  return on_rsocket<posix::accept4>(socket, addr, addrlen, 0);
}

int rconnect(int socket, const sockaddr* addr, socklen_t addrlen) {
  return on_rsocket<posix::connect>(socket, addr, addrlen);
}

int rshutdown(int socket, int how) { return on_rsocket<posix::shutdown>(socket, how); }

int rclose(int socket) {
  forget_local_mappings(socket);
  return on_rsocket<posix::close>(socket);
}

ssize_t rrecv(int socket, void* buf, size_t len, int flags) {
  return on_rsocket<posix::recvfrom>(socket, buf, len, flags, nullptr, nullptr);
}

// Unlike TCP, it names the peer.
ssize_t rrecvfrom(int socket, void* buf, size_t len, int flags, sockaddr* src_addr,
                  socklen_t* addrlen) {
  const ssize_t bytes = on_rsocket<posix::recvfrom>(socket, buf, len, flags, nullptr, nullptr);
  if (bytes > 0 && src_addr != nullptr) posix::getpeername(socket, src_addr, addrlen);
  return bytes;
}

ssize_t rrecvmsg(int socket, msghdr* msg, int flags) {
  return on_rsocket<posix::recvmsg>(socket, msg, flags);
}

ssize_t rread(int socket, void* buf, size_t count) {
  return on_rsocket<posix::read>(socket, buf, count);
}

ssize_t rreadv(int socket, const iovec* iov, int iovcnt) {
  return on_rsocket<posix::readv>(socket, iov, iovcnt);
}

// Programs that were written for rsockets do not expect SIGPIPE.
ssize_t rsend(int socket, const void* buf, size_t len, int flags) {
  return after_send(on_rsocket<posix::sendto>(socket, buf, len, flags | MSG_NOSIGNAL, nullptr, 0U));
}

ssize_t rsendto(int socket, const void* buf, size_t len, int flags, const sockaddr* dest_addr,
                socklen_t addrlen) {
  return after_send(
      on_rsocket<posix::sendto>(socket, buf, len, flags | MSG_NOSIGNAL, dest_addr, addrlen));
}

ssize_t rsendmsg(int socket, const msghdr* msg, int flags) {
  return after_send(on_rsocket<posix::sendmsg>(socket, msg, flags | MSG_NOSIGNAL));
}

ssize_t rwrite(int socket, const void* buf, size_t count) {
  return after_send(on_rsocket<posix::sendto>(socket, buf, count, MSG_NOSIGNAL, nullptr, 0U));
}

ssize_t rwritev(int socket, const iovec* iov, int iovcnt) {
  if (iovcnt < 0) return fail(EINVAL);
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(iov);
  message.msg_iovlen = static_cast<size_t>(iovcnt);
  return after_send(on_rsocket<posix::sendmsg>(socket, &message, MSG_NOSIGNAL));
}

int rgetpeername(int socket, sockaddr* addr, socklen_t* addrlen) {
  return on_rsocket<posix::getpeername>(socket, addr, addrlen);
}

int rgetsockname(int socket, sockaddr* addr, socklen_t* addrlen) {
  return on_rsocket<posix::getsockname>(socket, addr, addrlen);
}

int rfcntl(int socket, int cmd, ...) {
  va_list arguments;
  va_start(arguments, cmd);
  void* const argument = va_arg(arguments, void*);
  va_end(arguments);
  return on_rsocket<posix::fcntl>(socket, cmd, argument);
}

// The waits take descriptors of every kind.

int rpoll(pollfd* fds, nfds_t nfds, int timeout) { return posix::poll(fds, nfds, timeout); }

int rselect(int nfds, fd_set* readfds, fd_set* writefds, fd_set* exceptfds, timeval* timeout) {
  // rsockets leaves the time-out as it was, so programs use it again.
  timeval copy = timeout != nullptr ? *timeout : timeval{};
  return posix::select(nfds, readfds, writefds, exceptfds, timeout != nullptr ? &copy : nullptr);
}

int repoll_create(int flags) {
  posix::use_shared_memory();
  // Some pass a size, as to epoll_create().
  return flags < 0 ? fail(EINVAL)
                   : posix::epoll_create1(flags & EPOLL_CLOEXEC, posix::Face::kRsockets);
}

int repoll_ctl(int epfd, int op, int fd, epoll_event* event) {
  return on_rsocket<posix::epoll_ctl>(epfd, op, fd, event);
}

int repoll_wait(int epfd, epoll_event* events, int maxevents, int timeout) {
  return on_rsocket<posix::epoll_pwait>(epfd, events, maxevents, timeout, nullptr);
}

}  // extern "C"

}  // namespace weir::rsockets
