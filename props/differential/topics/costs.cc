// What connections cost their process: threads, descriptors and mappings.
#include <dirent.h>
#include <sys/resource.h>
#include <cstdio>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

int entries_of(const char* path) {
  DIR* directory = opendir(path);
  if (directory == nullptr) give_up(path);
  int count = 0;
  while (readdir(directory) != nullptr) ++count;
  closedir(directory);
  return count;
}

// Those of a memfd or of a device. The table for `weir stat` is neither.
int shared_mappings() {
  FILE* maps = std::fopen("/proc/self/maps", "re");
  if (maps == nullptr) give_up("/proc/self/maps");
  int count = 0;
  for (char line[512]; std::fgets(line, sizeof line, maps) != nullptr;) {
    if (std::strstr(line, "s 0") != nullptr && std::strstr(line, "/SYSV") == nullptr) ++count;
  }
  std::fclose(maps);
  return count;
}

struct Holdings {
  bool operator==(const Holdings&) const = default;

  int threads = entries_of("/proc/self/task");
  int descriptors = entries_of("/proc/self/fd");
  int mappings = shared_mappings();
};

void see_growth_since(const Holdings& before) {
  const Holdings now;
  note("threads: %+d, descriptors: %+d, mappings: %+d", now.threads - before.threads,
       now.descriptors - before.descriptors, now.mappings - before.mappings);
}

// librdmacm never closes a device that it has used. This has it open one, and returns how many
// descriptors that took.
int open_device_for_good() {
  if (path_of_the_run() != "rdma") return 0;
  const Holdings before;
  const Listener listener = listening();
  const auto [client, server] = connected_to(listener);
  for (const int fd : {client, server, listener.fd}) MUST(close(fd));
  await_that([&] { return entries_of("/proc/self/task") == before.threads; });
  const int kept = Holdings().descriptors - before.descriptors;
  if (kept > 2) note("librdmacm cannot have kept %d descriptors", kept);
  return kept;
}

CASE(cost, connection_that_is_not_busy_has_none) {
  restart_with("WEIR_BYPASS", "busy");
  const Listener listener = listening();
  const Holdings before;
  const int client = client_of(listener.address);
  const int server = MUST(accept_from(listener.fd));
  for (int i = 0; i < 20; ++i) {
    send_pattern(i % 2 == 0 ? client : server, 1000);
    receives_pattern(i % 2 == 0 ? server : client, 1000);
  }
  see_growth_since(before);
}

// Waits for the cost to go, but not for ever.
void see_return_to(const Holdings& before) {
  const Stopwatch stopwatch;
  while (Holdings() != before && !stopwatch.ran_for(30'000)) usleep(50'000);
  see_growth_since(before);
}

CASE(cost, connection_that_has_gone_idle_has_none) {
  open_device_for_good();
  const Listener listener = listening();
  const int client = client_of(listener.address);
  const int server = MUST(accept_from(listener.fd));
  const Holdings before;
  see_exchange(client, server);
  see_return_to(before);
  warm_up(client, server);
  see_exchange(client, server);
}

CASE(cost, connection_that_has_closed_has_none) {
  open_device_for_good();
  const Listener listener = listening();
  const Holdings before;
  const auto [client, server] = connected_to(listener);
  see_exchange(client, server);
  for (const int fd : {client, server}) MUST(close(fd));
  see_return_to(before);
}

void limit_descriptors(rlim_t count) {
  rlimit limit{};
  MUST(getrlimit(RLIMIT_NOFILE, &limit));
  limit.rlim_cur = count;
  MUST(setrlimit(RLIMIT_NOFILE, &limit));
  limit.rlim_cur += static_cast<rlim_t>(open_device_for_good());
  MUST(setrlimit(RLIMIT_NOFILE, &limit));
}

template <typename Open>
void see_how_many(Open open_one) {
  int count = 0;
  while (open_one() != -1) ++count;
  see("at last", -1);
  SEE(count);
}

CASE(cost, fork_takes_no_descriptor) {
  limit_descriptors(1024);
  const Listener listener = listening();
  const Pair busy = connected_to(listener);
  for (int i = 0; i < 300; ++i) {
    client_of(listener.address);
    MUST(accept_from(listener.fd));
  }
  see_exchange(busy.client, busy.server);
  see_exit(in_child([] { see_how_many([] { return dup(STDIN_FILENO); }); }));
  see_how_many([] { return dup(STDIN_FILENO); });
  see_exchange(busy.client, busy.server);
}

// A program with busy connections can open as many descriptors as it could on TCP.
template <typename Open>
void see_whole_limit_is_left_for(Open open_one) {
  limit_descriptors(64);
  const Pair pairs[] = {connected(), connected()};
  for (const Pair& pair : pairs) deliver(pair.client, pair.server, "unread");
  see_how_many(open_one);
  for (const Pair& pair : pairs) {
    see_recv(pair.server);
    see_exchange(pair.client, pair.server);
  }
}

CASE(limit, is_left_for_socket) {
  see_whole_limit_is_left_for([] { return socket(AF_INET, SOCK_STREAM, 0); });
}

CASE(limit, is_left_for_accept) {
  const Listener listener = listening(100);
  const Gate has_connected;
  const pid_t clients = in_child([&] {
    for (int i = 0; i < 64; ++i) client_of(listener.address);
    has_connected.open();
    pause();
  });
  has_connected.pass();
  see_whole_limit_is_left_for([&] { return accept_from(listener.fd); });
  MUST(kill(clients, SIGKILL));
}

CASE(limit, is_left_for_open) {
  see_whole_limit_is_left_for([] { return open("/dev/null", O_RDONLY); });
}

CASE(limit, is_left_for_fopen) {
  see_whole_limit_is_left_for([] { return std::fopen("/dev/null", "r") != nullptr ? 0 : -1; });
}

CASE(limit, is_left_for_pipe) {
  see_whole_limit_is_left_for([] {
    int ends[2];
    return pipe(ends);
  });
}

CASE(limit, is_left_for_dup) {
  see_whole_limit_is_left_for([] { return dup(STDIN_FILENO); });
}

}  // namespace
}  // namespace weir::differential
