// A preload with one planted fault of each kind that the comparison must notice.
#include <sys/socket.h>

#include <cstdlib>

extern "C" {

// A wrong result: peeking consumes.
ssize_t recv(int fd, void* buf, size_t n, int flags) {
  return recvfrom(fd, buf, n, flags & ~MSG_PEEK, nullptr, nullptr);
}

// A hang: the peer never hears of it.
int shutdown(int, int) noexcept { return 0; }

// A crash.
int accept4(int, sockaddr*, socklen_t*, int) { std::abort(); }
}
