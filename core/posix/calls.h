// The socket calls, on descriptor numbers and errno, as Linux's TCP answers them. Each takes any
// descriptor, and hands one that is not Weir's to libc untouched. Any call may be the first.
#pragma once

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <csignal>
#include <cstdint>
#include <ctime>

namespace weir::posix {

// Whose calls a socket or an epoll set is made by.
enum class Face : std::uint8_t {
  kLibc,      // It is TCP with a bypass, or direct if the settings require RDMA.
  kRsockets,  // It is direct, and the program gives it to no call but these.
};

// calls_socket.cc
int socket(int domain, int type, int protocol, Face face = Face::kLibc);
int bind(int fd, const sockaddr* address, socklen_t length);
int listen(int fd, int backlog);
int accept4(int fd, sockaddr* address, socklen_t* length, int flags);
int connect(int fd, const sockaddr* address, socklen_t length);
int shutdown(int fd, int how);
int getsockname(int fd, sockaddr* address, socklen_t* length);
int getpeername(int fd, sockaddr* address, socklen_t* length);
int setsockopt(int fd, int level, int name, const void* value, socklen_t length);
int getsockopt(int fd, int level, int name, void* value, socklen_t* length);

// calls_transfer.cc
ssize_t read(int fd, void* buffer, size_t size);
ssize_t readv(int fd, const iovec* pieces, int count);
ssize_t recvfrom(int fd, void* buffer, size_t size, int flags, sockaddr* from, socklen_t* length);
ssize_t recvmsg(int fd, msghdr* message, int flags);
int recvmmsg(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout);
ssize_t write(int fd, const void* data, size_t size);
ssize_t writev(int fd, const iovec* pieces, int count);
ssize_t sendto(int fd, const void* data, size_t size, int flags, const sockaddr* to,
               socklen_t length);
ssize_t sendmsg(int fd, const msghdr* message, int flags);
int sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags);

// calls_splice.cc
ssize_t sendfile(int out, int in, off_t* offset, size_t size);
ssize_t splice(int in, off_t* in_offset, int out, off_t* out_offset, size_t size, unsigned flags);

// calls_descriptor.cc. `argument` is the third one of the call, be it a number or a pointer.
int close(int fd);
int close_range(unsigned first, unsigned last, int flags);
int dup(int fd);
int dup2(int fd, int target);
int dup3(int fd, int target, int flags);
int fcntl(int fd, int command, void* argument);
int ioctl(int fd, unsigned long request, void* argument);

// calls_poll.cc. A null time-out is no limit, and a null mask leaves the thread's own.
int poll(pollfd* entries, nfds_t count, int timeout_ms);
int ppoll(pollfd* entries, nfds_t count, const timespec* timeout, const sigset_t* mask);
int select(int count, fd_set* read, fd_set* write, fd_set* except, timeval* timeout);
int pselect(int count, fd_set* read, fd_set* write, fd_set* except, const timespec* timeout,
            const sigset_t* mask);

// calls_epoll.cc
int epoll_create1(int flags, Face face = Face::kLibc);
int epoll_ctl(int epoll, int operation, int fd, epoll_event* event);
int epoll_pwait(int epoll, epoll_event* events, int most, int timeout_ms, const sigset_t* mask);
int epoll_pwait2(int epoll, epoll_event* events, int most, const timespec* timeout,
                 const sigset_t* mask);

}  // namespace weir::posix
