// A process that ends, or becomes another, while its peer is slow or stopped.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <cstdio>
#include <cstdlib>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

// TCP takes this much from a sender whose reader does nothing.
constexpr std::size_t kSize = 60'000;

enum class Reader { kSlow, kStopped };

// The reader begins only when the sender has left by `leave`.
void see_all_arrive(Reader kind, void (*leave)()) {
  const Listener listener = listening();
  const Gate is_connected;
  const Gate may_send;
  const Gate may_read;
  const pid_t reader = in_child([&] {
    const int fd = warm_accept_from(listener.fd);
    is_connected.open();
    may_read.pass();
    bool intact = true;
    for (std::size_t done = 0; done < kSize; done += kSize / 10, usleep(5000)) {
      intact = intact && receives_pattern(fd, kSize / 10, done);
    }
    SEE(intact);
    see_recv(fd);
  });
  const pid_t sender = in_child([&] {
    const int fd = warm_client_of(listener.address);
    may_send.pass();
    send_pattern(fd, kSize);
    leave();
  });
  is_connected.pass();
  if (kind == Reader::kStopped) stop(reader);
  may_send.open();
  see_exit(sender);
  MUST(kill(reader, SIGCONT));
  may_read.open();
  see_exit(reader);
}

void by_exit() { std::exit(0); }
void by_exec() { MUST(execlp("true", "true", nullptr)); }

// A kill shows whether the change of user left anything in the process's hands.
void by_setuid() {
  become_user(kNobody);
  raise(SIGKILL);
}

CASE(leaving, by_exit_with_a_slow_reader) { see_all_arrive(Reader::kSlow, by_exit); }
CASE(leaving, by_exit_with_a_stopped_reader) { see_all_arrive(Reader::kStopped, by_exit); }
CASE(leaving, by_exec_with_a_slow_reader) { see_all_arrive(Reader::kSlow, by_exec); }
CASE(leaving, by_exec_with_a_stopped_reader) { see_all_arrive(Reader::kStopped, by_exec); }

CASE(leaving, by_setuid_with_a_slow_reader) {
  require_root();
  see_all_arrive(Reader::kSlow, by_setuid);
}

CASE(leaving, by_setuid_with_a_stopped_reader) {
  require_root();
  see_all_arrive(Reader::kStopped, by_setuid);
}

CASE(leaving, stopped_peer_holds_up_no_call) {
  const Listener listener = listening();
  const pid_t peer = in_child([&] { echo(warm_accept_from(listener.fd)); });
  const int fd = warm_client_of(listener.address);
  await_asleep(peer);
  stop(peer);
  const std::size_t taken = fill(fd);
  see_recv(fd, 1, MSG_DONTWAIT);
  see_readiness(fd);
  see_exit(in_child([&] { see_recv(fd, 1, MSG_DONTWAIT); }));
  SEE(shutdown(fd, SHUT_WR));
  MUST(kill(peer, SIGCONT));
  SEE(receives_pattern(fd, taken));
  see_recv(fd);
  see_exit(peer);
}

CASE(leaving, peer_that_is_stopped_for_long_goes_on) {
  const Listener listener = listening();
  const pid_t peer = in_child([&] { echo(warm_accept_from(listener.fd)); });
  const int fd = warm_client_of(listener.address);
  await_asleep(peer);
  stop(peer);
  say(fd, "early");
  pollfd entry{fd, POLLIN, 0};
  SEE(poll(&entry, 1, 6000));  // An idle bypass closes meanwhile, with no answer from the peer.
  say(fd, " late");
  MUST(kill(peer, SIGCONT));
  see_recv(fd, 10, MSG_WAITALL);
  see_echo(fd);
  see_exit(peer);
}

// Runs `body` on a connection in a child, and records all that it sent and how it ended.
void see_last_of(void (*body)(int fd)) {
  const Listener listener = listening();
  const pid_t child = in_child([&] { body(warm_client_of(listener.address)); });
  see_rest(warm_accept_from(listener.fd));
  see_exit(child);
}

CASE(leaving, when_the_last_thread_returns) {
  see_last_of([](int fd) {
    static const int connection = fd;
    static const pthread_t main_thread = pthread_self();
    start_thread(
        [](void*) -> void* {
          pthread_join(main_thread, nullptr);
          say(connection, "last thread");
          return nullptr;
        },
        nullptr);
    pthread_exit(nullptr);
  });
}

CASE(leaving, library_destructor_sends_last) {
  see_last_of([](int fd) {
    // It is kept in this program, which can then be copied alone.
    static const unsigned char kLibrary[] = {
#include "props/differential/last_words.inc"
    };
    const int file = MUST(memfd_create("library", 0));
    MUST(write(file, kLibrary, sizeof kLibrary));
    char path[32];
    std::snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    *static_cast<int*>(dlsym(dlopen(path, RTLD_NOW), "last_words_go_to")) = fd;
    say(fd, "first and ");
    std::exit(0);
  });
}

}  // namespace
}  // namespace weir::differential
