// Sockets that reach another program: execve(2), posix_spawn(3) and SCM_RIGHTS.
#include <spawn.h>
#include <cstdio>
#include <cstdlib>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

void become_server(int fd, const char* program, const char* script = nullptr) {
  MUST(dup2(fd, STDIN_FILENO));
  MUST(dup2(fd, STDOUT_FILENO));
  closefrom(3);
  MUST(execlp(program, program, script != nullptr ? "-c" : nullptr, script, nullptr));
}

void see_served(const Pair& pair, pid_t child) {
  MUST(close(pair.server));
  say(pair.client, "hello");
  MUST(shutdown(pair.client, SHUT_WR));
  see_rest(pair.client);
  see_exit(child);
}

// A message that carries one byte and one descriptor.
struct Parcel {
  char byte = 0;
  iovec piece{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{nullptr, 0, &piece, 1, control, sizeof control, 0};
};

void send_descriptor(int channel, int fd) {
  Parcel parcel;
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_len = CMSG_LEN(sizeof fd);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  MUST(sendmsg(channel, &parcel.message, 0));
}

int receive_descriptor(int channel) {
  Parcel parcel;
  MUST(recvmsg(channel, &parcel.message, 0));
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&parcel.message)), sizeof fd);
  return fd;
}

CASE(exec, program_serves_on_its_standard_streams) {
  const Pair pair = connected();
  see_served(pair, in_child([&] { become_server(pair.server, "cat"); }));
}

CASE(exec, program_uses_stdio_and_an_empty_environment) {
  const Pair pair = connected();
  see_served(pair, in_child([&] {
               clearenv();
               become_server(pair.server, "/bin/sh", "exec tr a-z A-Z");
             }));
}

CASE(exec, program_asks_who_the_peer_is) {
  const Pair pair = connected();
  see_exit(in_child([&] {
    MUST(dup2(pair.server, STDIN_FILENO));
    MUST(execl("/proc/self/exe", "cases", "exec.names_of_standard_input", "127.0.0.1", "::1",
               nullptr));
  }));
}

// The second half of the case above. Alone, its input is no socket.
CASE(exec, names_of_standard_input) {
  Address address;
  SEE(getpeername(STDIN_FILENO, address.raw(), &address.size));
  SEE(address.family());
  SEE(getsockname(STDIN_FILENO, address.raw(), &address.size));
  SEE(address.ipv4.sin_addr.s_addr);
  SEE_OPTION(STDIN_FILENO, SOL_SOCKET, SO_PROTOCOL);
  SEE(set_option(STDIN_FILENO, IPPROTO_TCP, TCP_NODELAY, 1));
}

CASE(exec, after_vfork) {
  const Pair pair = connected();
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions): it is what is tested.
  if (child == 0) become_server(pair.server, "cat");
  see_served(pair, child);
}

CASE(exec, vfork_child_closes_only_its_own_copies) {
  const auto [client, server] = connected();
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions): it is what is tested.
  if (child == 0) {
    close(client);
    dup2(STDIN_FILENO, server);
    _exit(0);
  }
  see_exit(child);
  see_exchange(client, server);
}

CASE(exec, by_posix_spawn) {
  const Pair pair = connected();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pair.server, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pair.server, STDOUT_FILENO);
  char name[] = "cat";
  char* const arguments[] = {name, nullptr};
  pid_t child = 0;
  SEE(posix_spawnp(&child, name, &actions, nullptr, arguments, environ));
  see_served(pair, child);
}

CASE(exec, by_system) {
  const auto [client, server] = connected();
  MUST(dup2(server, STDIN_FILENO));
  SEE(std::system("printf hello >&0"));
  see_recv(client, 5, MSG_WAITALL);
  see_exchange(client, server);
}

CASE(exec, close_on_exec_lets_the_connection_end) {
  const Pair pair = connected();
  const Pipe input;
  MUST(fcntl(pair.server, F_SETFD, FD_CLOEXEC));
  const pid_t holder = in_child([&] {
    MUST(dup2(input.out, STDIN_FILENO));
    MUST(close(input.in));
    MUST(execlp("cat", "cat", nullptr));
  });
  MUST(close(pair.server));
  see_recv(pair.client);
  MUST(close(input.in));
  see_exit(holder);
}

CASE(exec, failure_changes_nothing) {
  const auto [client, server] = connected();
  SEE(execl("/nonexistent", "nothing", nullptr));
  see_exchange(client, server);
}

CASE(exec, by_the_process_that_connected) {
  const Listener listener = listening();
  const pid_t child = in_child([&] { become_server(client_of(listener.address), "cat"); });
  const int server = MUST(accept_from(listener.fd));
  say(server, "hello");
  MUST(shutdown(server, SHUT_WR));
  see_rest(server);
  see_exit(child);
}

CASE(exec, right_after_send_and_close) {
  constexpr std::size_t kSize = 1 << 20;
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    const int fd = client_of(listener.address);
    send_pattern(fd, kSize);
    MUST(close(fd));
    MUST(execlp("true", "true", nullptr));
  });
  const int server = MUST(accept_from(listener.fd));
  SEE(receives_pattern(server, kSize));
  see_recv(server);
  see_exit(child);
}

CASE(passing, connection_goes_to_another_process) {
  int channel[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
  const pid_t child = in_child([&] { echo(receive_descriptor(channel[1])); });
  const Pair pair = connected();
  send_descriptor(channel[0], pair.server);
  see_served(pair, child);
}

CASE(passing, listener_goes_to_another_process) {
  may_use_tcp("the receiver has only the kernel's listener");
  int channel[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
  const pid_t child = in_child([&] { echo(MUST(accept_from(receive_descriptor(channel[1])))); });
  const Listener listener = listening();
  send_descriptor(channel[0], listener.fd);
  see_served({client_of(listener.address), listener.fd}, child);
}

}  // namespace
}  // namespace weir::differential
