// Usage: calls sockets|others
//
// sockets: makes a fixed number of each call on a loopback connection, for callgrind to count.
// others:  prints the nanoseconds that a preload adds to calls on descriptors that are no sockets.
#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "tools/bench/harness/posix.h"
#include "tools/bench/harness/rounds.h"

namespace weir::bench {
namespace {

struct Connection {
  sockaddr_in address = address_of("127.0.0.1");
  int listener = listen_at(address);
  int client = connect_to(address);
  int server = MUST(accept(listener, nullptr, nullptr));
};

// callgrind clears its counts whenever this is entered.
[[gnu::noipa]] void exchange(const Connection& connection, int messages) {
  const int set = MUST(epoll_create1(0));
  watch(set, connection.server);
  std::array<char, 64> message{};
  std::array<epoll_event, 16> events{};
  pollfd entry{connection.server, POLLIN, 0};
  for (int i = 0; i < messages / 2; ++i) {
    MUST(send(connection.client, message.data(), message.size(), 0));
    MUST(poll(&entry, 1, -1));
    MUST(epoll_wait(set, events.data(), events.size(), -1));
    MUST(recv(connection.server, message.data(), message.size(), 0));
    MUST(send(connection.server, message.data(), message.size(), 0));
    MUST(recv(connection.client, message.data(), message.size(), 0));
  }
  close(set);
}

void call_on_sockets(const Connection& connection) {
  // The connection becomes busy, its bypass has the time to open, and both directions move to it.
  for (int i = 0; i < 10; ++i) {
    exchange(connection, 200);
    usleep(100'000);
  }
  exchange(connection, 20'000);
}

// Short batches take turns, so that both ways meet the same machine.
template <typename Function, typename... Arguments>
void compare(const char* name, Function* preloaded, Arguments... arguments) {
  constexpr int kBatches = 2001;
  constexpr int kCalls = 200;
  auto* const own = reinterpret_cast<Function*>(dlsym(dlopen("libc.so.6", RTLD_NOW), name));
  const auto batch = [&](Function* function) {
    Clock clock;
    const Duration time = time_of(clock, [&] {
      for (int i = 0; i < kCalls; ++i) MUST(function(arguments...));
    });
    return Figures{{"ns", static_cast<double>(time.count()) / kCalls}};
  };
  Rounds rounds;
  rounds.take(kBatches, {{"libc", [&] { return batch(own); }},
                         {"preload", [&] { return batch(preloaded); }}});
  rounds.derive("added", "ns", "libc", std::minus());
  fmt::print("{:<12}{:>8.1f}{:>8.1f}\n", name, rounds.median("libc", "ns"),
             rounds.median("preload", "added"));
}

void call_on_others() {
  const int zero = MUST(open("/dev/zero", O_RDWR));
  std::array<int, 2> pair{};
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()));
  MUST(write(pair[1], "x", 1));
  char byte = 0;
  const iovec piece{&byte, 1};
  pollfd entry{zero, POLLIN, 0};
  const int set = MUST(epoll_create1(0));
  watch(set, pair[0]);
  epoll_event event{};

  fmt::print("{:<12}{:>8}{:>8}\n", "ns a call", "libc", "added");
  compare<ssize_t(int, void*, size_t)>("read", read, zero, &byte, size_t{1});
  compare<ssize_t(int, const void*, size_t)>("write", write, zero, &byte, size_t{1});
  compare<ssize_t(int, const iovec*, int)>("writev", writev, zero, &piece, 1);
  compare<ssize_t(int, void*, size_t, int)>("recv", recv, pair[0], &byte, size_t{1}, MSG_PEEK);
  compare<int(int, int, ...)>("fcntl", fcntl, zero, F_GETFD);
  compare<int(pollfd*, nfds_t, int)>("poll", poll, &entry, nfds_t{1}, 0);
  compare<int(int, epoll_event*, int, int)>("epoll_wait", epoll_wait, set, &event, 1, 0);
}

}  // namespace
}  // namespace weir::bench

int main(int count, char** arguments) {
  const std::string_view what = count == 2 ? arguments[1] : "";
  if (what != "sockets" && what != "others") errx(2, "give one word: sockets or others");
  const weir::bench::Connection connection;  // For both, so that the preload is at work.
  what == "sockets" ? weir::bench::call_on_sockets(connection) : weir::bench::call_on_others();
}
