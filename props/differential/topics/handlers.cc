// Calls that POSIX allows in a signal handler, from one that has interrupted malloc.
#include <sys/time.h>
#include <sys/wait.h>
#include <cstdlib>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

Listener listener;
Pair pair;
volatile sig_atomic_t handled = 0;

// The program has one thread, as glibc's own fork is safe in a handler only then.
void connect_alone() {
  listener = listening();
  pair = connected_to(listener);
  MUST(set_option(pair.client, IPPROTO_TCP, TCP_NODELAY, 1));
}

// Nearly all of the loop's time is inside malloc, with blocks that its per-thread cache passes on.
void interrupt_malloc(int times, void (*action)()) {
  static void (*chosen)();
  chosen = action;
  std::signal(SIGALRM, [](int) {
    const int error = errno;
    chosen();
    handled = handled + 1;
    errno = error;
  });
  void* blocks[16] = {};
  for (std::size_t i = 0; handled < times;) {
    const int before = handled;
    const itimerval soon{{}, {0, 300}};
    MUST(setitimer(ITIMER_REAL, &soon, nullptr));
    for (; handled == before; ++i) {
      std::free(blocks[i % 16]);
      blocks[i % 16] = std::calloc(1, 2000 + i * 77 % 20000);
    }
  }
  for (void* block : blocks) std::free(block);
}

void pass_a_byte(int from, int to) {
  char byte = 'x';
  pollfd entry{to, POLLIN, 0};
  MUST(write(from, &byte, 1));
  MUST(poll(&entry, 1, -1));
  if (MUST(read(to, &byte, 1)) != 1 || byte != 'x') give_up("passing a byte");
}

CASE(handler, writes_polls_and_reads) {
  connect_alone();
  interrupt_malloc(300, [] { pass_a_byte(pair.client, pair.server); });
  see_exchange(pair.client, pair.server);
}

CASE(handler, makes_uses_and_closes_connections) {
  connect_alone();
  interrupt_malloc(100, [] {
    const int client = client_of(listener.address);
    const int server = MUST(accept_from(listener.fd));
    pass_a_byte(client, server);
    MUST(close(client));
    MUST(close(server));
  });
  see_exchange(pair.client, pair.server);
}

CASE(handler, closes_busy_connections) {
  static Pair pairs[8];
  listener = listening();
  for (Pair& each : pairs) each = connected_to(listener);
  interrupt_malloc(8, [] {
    say(pairs[handled].client, "bye");
    MUST(close(pairs[handled].client));
  });
  for (const Pair& each : pairs) see_rest(each.server);
}

CASE(handler, forks) {
  connect_alone();
  interrupt_malloc(30, [] {
    MUST(waitpid(in_child([] {}), nullptr, 0));
    pass_a_byte(pair.client, pair.server);
  });
  see_exchange(pair.client, pair.server);
}

CASE(handler, exits) {
  listener = listening();
  for (int i = 0; i < 8; ++i) {
    const pid_t child = in_child([] {
      pair.client = warm_client_of(listener.address);
      say(pair.client, "bye");
      interrupt_malloc(1, [] { _exit(7); });
    });
    const int server = warm_accept_from(listener.fd);
    see_rest(server);
    see_exit(child);
    MUST(close(server));
  }
}

}  // namespace
}  // namespace weir::differential
