// Sockets that reach another program: execve(2), posix_spawn(3) and SCM_RIGHTS.
#include <dlfcn.h>
#include <sched.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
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

void pack(Parcel& parcel, int fd) {
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_len = CMSG_LEN(sizeof fd);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
}

void send_descriptor(int channel, int fd) {
  Parcel parcel;
  pack(parcel, fd);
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
    become("names_of_standard_input");
  }));
}

PROGRAM(names_of_standard_input) {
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
  posix_spawn_file_actions_destroy(&actions);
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
  const pid_t child = in_child([&] { become_server(warm_client_of(listener.address), "cat"); });
  const int server = warm_accept_from(listener.fd);
  say(server, "hello");
  MUST(shutdown(server, SHUT_WR));
  see_rest(server);
  see_exit(child);
}

CASE(exec, right_after_send_and_close) {
  constexpr std::size_t kSize = 1 << 20;
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    const int fd = warm_client_of(listener.address);
    send_pattern(fd, kSize);
    MUST(close(fd));
    MUST(execlp("true", "true", nullptr));
  });
  const int server = warm_accept_from(listener.fd);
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
  int channel[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
  const pid_t child = in_child([&] { echo(MUST(accept_from(receive_descriptor(channel[1])))); });
  const Listener listener = listening();
  send_descriptor(channel[0], listener.fd);
  see_served({client_of(listener.address), listener.fd}, child);
}

CASE(exec, while_a_second_thread_runs) {
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    const Thread other([] { pause(); });
    const int fd = warm_client_of(listener.address);
    say(fd, "before ");
    become_server(fd, "cat");
  });
  const int server = warm_accept_from(listener.fd);
  see_recv(server, 7, MSG_WAITALL);
  see_echo(server);
  see_exit(child);
}

CASE(exec, of_a_script_without_an_interpreter_changes_nothing) {
  const auto [client, server] = connected();
  for (const int fd : {client, server}) MUST(fcntl(fd, F_SETFD, FD_CLOEXEC));
  deliver(client, server, "unread");
  const int script = MUST(memfd_create("script", 0));
  say(script, "true\n");
  char path[32];
  std::snprintf(path, sizeof path, "/proc/self/fd/%d", script);
  SEE(execl(path, "script", nullptr));
  see_recv(server);
  see_exchange(client, server);
}

PROGRAM(wait_for_the_child) { see_exit(-1); }

CASE(exec, keeps_the_children) {
  see_exit(in_child([] {
    in_child([] { _exit(7); });
    const auto [client, server] = connected();
    see_exchange(client, server);
    become("wait_for_the_child");
  }));
}

CASE(exec, vfork_holds_the_parent_until_then) {
  const auto [client, server] = connected();
  static volatile bool child_has_run = false;
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions): it is what is tested.
  if (child == 0) {
    usleep(kBrief * 1000);
    child_has_run = true;
    execlp("true", "true", nullptr);
    _exit(1);
  }
  SEE(child_has_run);
  see_exit(child);
  see_exchange(client, server);
}

// The programs that take over a connection find it here.
constexpr int kHanded = 9;

PROGRAM(echo_by_read) { echo(kHanded); }

PROGRAM(echo_after_epoll) {
  const int epoll = MUST(epoll_create1(0));
  epoll_event event{EPOLLIN | EPOLLET, {}};
  MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, kHanded, &event));
  MUST(epoll_wait(epoll, &event, 1, -1));
  echo(kHanded);
}

PROGRAM(echo_by_stdio) {
  for (int byte = 0; (byte = std::getchar()) != EOF; std::fflush(stdout)) std::putchar(byte);
}

PROGRAM(echo_by_another_program) { become("echo_by_read"); }

// A process leaves bytes unread, and `hand_over` has another program echo them and the rest.
void see_unread_bytes_reach(void (*hand_over)()) {
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    const int fd = warm_client_of(listener.address);
    MUST(dup2(fd, kHanded));
    MUST(close(fd));
    await_bytes(kHanded, 11);
    char bytes[5];
    MUST(read(kHanded, bytes, sizeof bytes));
    hand_over();
  });
  const int server = warm_accept_from(listener.fd);
  say(server, "read unread");
  see_recv(server, 6, MSG_WAITALL);
  see_echo(server);
  see_exit(child);
}

void await_success(pid_t child) {
  int status = 0;
  MUST(waitpid(MUST(child), &status, 0));
  if (status != 0) _exit(1);
}

CASE(unread, bytes_reach_a_forked_child) {
  see_unread_bytes_reach([] { await_success(in_child([] { echo(kHanded); })); });
}

CASE(unread, bytes_reach_a_new_program) {
  see_unread_bytes_reach([] { become("echo_by_read"); });
}

CASE(unread, bytes_wake_a_new_program) {
  see_unread_bytes_reach([] { become("echo_after_epoll"); });
}

CASE(unread, bytes_reach_the_program_after_next) {
  see_unread_bytes_reach([] { become("echo_by_another_program"); });
}

CASE(unread, bytes_reach_a_new_programs_stdio) {
  see_unread_bytes_reach([] {
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) MUST(dup2(kHanded, fd));
    closefrom(3);
    become("echo_by_stdio");
  });
}

CASE(unread, bytes_reach_this_programs_stdio) {
  see_unread_bytes_reach([] {
    FILE* in = fdopen(kHanded, "r");
    for (int byte = 0; (byte = std::fgetc(in)) != EOF;) dprintf(kHanded, "%c", byte);
  });
}

CASE(unread, bytes_reach_a_childs_new_program) {
  see_unread_bytes_reach([] { await_success(in_child([] { become("echo_by_read"); })); });
}

CASE(unread, bytes_reach_a_new_program_after_vfork) {
  see_unread_bytes_reach([] {
    const Command command("echo_by_read");
    const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions): it is what is tested.
    if (child == 0) _exit(execv(Command::kPath, command.arguments));
    await_success(child);
  });
}

CASE(unread, bytes_reach_a_spawned_program) {
  see_unread_bytes_reach([] {
    MUST(fcntl(kHanded, F_SETFD, FD_CLOEXEC));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, kHanded, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, kHanded, STDOUT_FILENO);
    pid_t child = -1;
    posix_spawn(&child, Command::kPath, &actions, nullptr, Command("echo_by_stdio").arguments,
                environ);
    await_success(child);
  });
}

// Before glibc 2.39 there is no pidfd_spawn, and this makes the clone that it would.
CASE(unread, bytes_reach_a_program_spawned_with_a_pidfd) {
  see_unread_bytes_reach([] {
    static const Command command("echo_by_read");
    alignas(16) static char stack[1 << 18];
    int pidfd = -1;
    if (void* spawn = dlsym(RTLD_DEFAULT, "pidfd_spawn"); dlsym(RTLD_DEFAULT, "pidfd_getpid")) {
      reinterpret_cast<decltype(&posix_spawn)>(spawn)(&pidfd, Command::kPath, nullptr, nullptr,
                                                      command.arguments, environ);
    } else {
      MUST(clone([](void*) { return execv(Command::kPath, command.arguments); },
                 stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, nullptr,
                 &pidfd));
    }
    await(pidfd, POLLIN);
  });
}

CASE(unread, bytes_reach_a_shell_command) {
  see_unread_bytes_reach([] {
    if (std::system("cat <&9 >&9") != 0) _exit(1);
  });
}

// For the next two. Its record differs by design: see props/differential/compare.
void see_fate_of_unread_bytes(int peer, pid_t reader) {
  char bytes[7] = "";
  const bool peer_was_reset = recv(peer, bytes, 6, MSG_WAITALL) == -1 && errno == ECONNRESET;
  int status = 0;
  MUST(waitpid(reader, &status, 0));
  const bool reader_was_reset = WIFEXITED(status) && WEXITSTATUS(status) == ECONNRESET;
  const char* fate = "lost";
  if (status == 0 && std::strcmp(bytes, "unread") == 0) fate = "delivered";
  if (peer_was_reset && reader_was_reset) fate = "both ends reset";
  note("bytes left unread for a stranger: %s", fate);
}

[[noreturn]] void echo_six_bytes(int fd) {
  char bytes[6];
  if (recv(fd, bytes, 6, MSG_WAITALL) == -1) _exit(errno);
  _exit(write(fd, bytes, 6) == 6 ? 0 : 1);
}

PROGRAM(echo_six_bytes) { echo_six_bytes(kHanded); }

CASE(unread, bytes_are_not_lost_quietly_on_a_program_without_weir) {
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    MUST(dup2(warm_client_of(listener.address), kHanded));
    await_bytes(kHanded, 6);
    MUST(unsetenv("LD_PRELOAD"));
    become("echo_six_bytes");
  });
  const int server = warm_accept_from(listener.fd);
  say(server, "unread");
  see_fate_of_unread_bytes(server, child);
}

CASE(passing, unread_bytes_are_not_lost_quietly) {
  int channel[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
  const pid_t child = in_child([&] { echo_six_bytes(receive_descriptor(channel[1])); });
  const Pair pair = connected();
  deliver(pair.client, pair.server, "unread");
  send_descriptor(channel[0], pair.server);
  MUST(close(pair.server));
  see_fate_of_unread_bytes(pair.client, child);
}

// The sender keeps its copy, so only the call itself can have sent the connection back to TCP.
CASE(passing, by_sendmmsg) {
  int channel[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
  const pid_t child = in_child([&] { echo_six_bytes(receive_descriptor(channel[1])); });
  const Pair pair = connected();
  see_exchange(pair.client, pair.server);
  Parcel parcel;
  pack(parcel, pair.server);
  mmsghdr message{parcel.message, 0};
  SEE(sendmmsg(channel[0], &message, 1, 0));
  say(pair.client, "passed");
  see_recv(pair.client, 6, MSG_WAITALL);
  see_exit(child);
}

// In direct mode a socket belongs to its process. direct_test.sh holds the right record of these.

PROGRAM(try_the_handed_socket) {
  char byte = 0;
  note("receives: %s", recv(kHanded, &byte, 1, 0) == -1 ? "an error" : "no error");
  note("sends: %s", send(kHanded, "x", 1, MSG_NOSIGNAL) == -1 ? "an error" : "no error");
}

PROGRAM(hand_over_a_direct_socket) {
  int channel[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
  const auto try_it = [](int fd) {
    MUST(dup2(fd, kHanded));
    program_try_the_handed_socket();
  };
  const pid_t receiver = in_child([&] { try_it(receive_descriptor(channel[1])); });
  const Pair pair = connected();
  deliver(pair.client, pair.server, "unread");

  note("by SCM_RIGHTS");
  send_descriptor(channel[0], pair.server);
  see_exit(receiver);
  note("by fork");
  see_exit(in_child([&] { see_recv(pair.server); }));
  see_exit(in_child([&] { try_it(pair.server); }));
  note("by fork and exec");
  see_exit(in_child([&] {
    MUST(dup2(pair.server, kHanded));
    become("try_the_handed_socket");
  }));
  note("the owner");
  see_recv(pair.server);
  see_exchange(pair.client, pair.server);
}

PROGRAM(lose_bytes_of_a_direct_socket) {
  const Listener listener = listening();
  note("exec with bytes unread");
  const pid_t reader = in_child([&] {
    MUST(dup2(client_of(listener.address), kHanded));
    await_bytes(kHanded, 6);
    become("try_the_handed_socket");
  });
  const int server = MUST(accept_from(listener.fd));
  say(server, "unread");
  see_exit(reader);
  see_recv(server);

  note("a kill with bytes on their way");
  const Pipe news;
  const pid_t sender = in_child([&] {
    const std::size_t taken = fill(client_of(listener.address));
    MUST(write(news.in, &taken, sizeof taken));
    raise(SIGKILL);
  });
  const int fd = MUST(accept_from(listener.fd));
  std::size_t missing = 0;
  MUST(read(news.out, &missing, sizeof missing));
  see_exit(sender);
  ssize_t got = 0;
  while ((got = recv(fd, nullptr, kLarge, MSG_TRUNC)) > 0) missing -= static_cast<std::size_t>(got);
  note("all bytes, or a reset: %d", got == 0 ? missing == 0 : errno == ECONNRESET);
}

}  // namespace
}  // namespace weir::differential
