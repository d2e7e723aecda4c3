#include "props/differential/warm_up.h"

#include <dlfcn.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

constexpr int kBusyRounds = 150;  // Enough calls to make a connection busy.

// The bytes of the exchange. The server's answer says how the question came.
constexpr char kAsk = '?';
constexpr char kCameByTcp = 't';
constexpr char kCameOtherwise = 'o';
constexpr char kDone = '.';

// What the kernel's TCP has received on the socket, or -1 if it is not a TCP socket.
long received_by_tcp(int fd) {
  static const auto libc_getsockopt = reinterpret_cast<decltype(&getsockopt)>(
      dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "getsockopt"));
  struct {
    char earlier_fields[128];
    std::uint64_t bytes_received;  // glibc's tcp_info stops short of it.
  } info{};
  socklen_t length = sizeof info;
  if (libc_getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == -1) return -1;
  return static_cast<long>(info.bytes_received);
}

class End {
 public:
  explicit End(int fd) : fd_(fd), by_tcp_(received_by_tcp(fd)) {
    // The peer of a server may have spoken already.
    if (by_tcp_ == 1) by_tcp_ = 0;
  }

  void ask() {
    if (++rounds_ > kBusyRounds) usleep(1000);
    put(kAsk);
  }

  // Returns whether another question will come.
  bool answer() {
    const char question = take();
    if (question == kAsk) put(came_by_tcp() ? kCameByTcp : kCameOtherwise);
    if (question == kDone) report(1);  // The case's bytes may follow it, and spoil the count.
    return question != kDone;
  }

  // Returns whether the warm-up is over.
  bool hear() {
    const bool question_took_tcp = take() == kCameByTcp;
    const bool answer_took_tcp = came_by_tcp();
    if (path_of_the_run() == "tcp") {
      if (!question_took_tcp || !answer_took_tcp) fail("a byte did not go by TCP");
      if (rounds_ < kBusyRounds) return false;
    } else if (question_took_tcp || answer_took_tcp) {
      return false;
    }
    report(0);
    put(kDone);
    return true;
  }

 private:
  [[noreturn]] static void fail(const char* what) {
    note("the warm-up failed: %s", what);
    _exit(1);
  }

  void put(char byte) const { MUST(send(fd_, &byte, 1, 0)); }

  char take() const {
    await(fd_, POLLIN);
    char byte = 0;
    if (MUST(recv(fd_, &byte, 1, 0)) == 0) fail("the stream ended");
    return byte;
  }

  bool came_by_tcp() {
    const long before = by_tcp_;
    by_tcp_ = received_by_tcp(fd_);
    if (by_tcp_ == before) ++otherwise_;
    return by_tcp_ != before;
  }

  // So that the runner can tell the warm-up's bytes in Weir's log from the case's.
  void report(int uncounted) const {
    const char* path = std::getenv("DIFFERENTIAL_LOG");
    const int log = path != nullptr ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (log == -1) return;
    dprintf(log, "warm-up: %d %d %d\n", peer_port_, local_port_, otherwise_ + uncounted);
    close(log);
  }

  const int fd_;
  const int local_port_ = local_address(fd_).port();
  const int peer_port_ = peer_address(fd_).port();
  long by_tcp_;
  int otherwise_ = 0;
  int rounds_ = 0;
};

}  // namespace

std::string_view path_of_the_run() {
  const char* path = std::getenv("DIFFERENTIAL_PATH");
  return path != nullptr ? path : "";
}

bool run_has_bypasses() { return path_of_the_run() == "shm" || path_of_the_run() == "rdma"; }

void warm_up(int client, int server) {
  if (path_of_the_run().empty()) return;
  End asker(client);
  End answerer(server);
  do {
    asker.ask();
    answerer.answer();
  } while (!asker.hear());
  answerer.answer();
  // A byte that is not yet acknowledged would show.
  await_that([&] {
    int queued = 0;
    return ioctl(client, SIOCOUTQ, &queued) == -1 || queued == 0;
  });
}

void warm_up_if_new(int one, int other) {
  if (run_has_bypasses() && received_by_tcp(one) == 0 && received_by_tcp(other) == 0) {
    warm_up(one, other);
  }
}

int warm_client(int fd) {
  if (path_of_the_run().empty()) return fd;
  End end(fd);
  do {
    end.ask();
  } while (!end.hear());
  return fd;
}

int warm_server(int fd) {
  if (path_of_the_run().empty()) return fd;
  for (End end(fd); end.answer();) continue;
  return fd;
}

}  // namespace weir::differential
