// A socket as a descriptor: dup(2), fcntl(2), ioctl(2), close_range(2).
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

int queued(int fd, unsigned long request) {
  int count = -7;
  return ioctl(fd, request, &count) == -1 ? -1 : count;
}

// Records that a number which was a connection's is now an ordinary one.
// For a number that is used after its close. Weir's log takes the lowest free one for a moment.
int moved_up(int fd) {
  const int high = MUST(fcntl(fd, F_DUPFD, 100));
  MUST(close(fd));
  return high;
}

void see_reused_for_a_file(int number) {
  const int file = pattern_file(8);
  if (file != number) MUST(fcntl(file, F_DUPFD, number));
  SEE(receives_pattern(number, 8));
  see_recv(number);
}

void see_each_call_on(int fd) {
  Address address = ipv4_host();
  char byte = 0;
  see_recv(fd);
  SEE(send(fd, &byte, 1, 0));
  SEE(bind_to(fd, address));
  SEE(listen(fd, 1));
  SEE(accept_from(fd));
  SEE(connect_to(fd, address));
  SEE(shutdown(fd, SHUT_RDWR));
  SEE(getsockname(fd, address.raw(), &address.size));
  SEE(getpeername(fd, address.raw(), &address.size));
  SEE(set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1));
  SEE_OPTION(fd, SOL_SOCKET, SO_TYPE);
  SEE(read(fd, &byte, 1));
  SEE(write(fd, &byte, 1));
  SEE(queued(fd, FIONREAD));
  SEE(fcntl(fd, F_GETFD));
  SEE_OK(dup(fd));
  SEE(close(fd));
}

CASE(descriptor, closed_or_impossible) {
  const int closed = moved_up(connected().client);
  MUST(close(closed));
  for (const int fd : {closed, -1, 1 << 30}) see_each_call_on(fd);
}

CASE(descriptor, not_a_socket) { see_each_call_on(pattern_file(8)); }

CASE(descriptor, takes_the_lowest_free_number) {
  const Listener listener = listening();
  const int client = client_of(listener.address);
  const int server = MUST(accept_from(listener.fd));
  see_exchange(client, server);
  MUST(close(STDIN_FILENO));
  const int second = client_of(listener.address);
  SEE(second);
  await(listener.fd, POLLIN);
  MUST(close(client));
  SEE(accept_from(listener.fd) == client);
}

CASE(descriptor, is_a_socket_to_fstat) {
  const auto [client, server] = connected();
  struct stat one {};
  struct stat copy {};
  struct stat other {};
  SEE(fstat(server, &one));
  SEE(fstat(MUST(dup(server)), &copy));
  SEE(fstat(client, &other));
  SEE(S_ISSOCK(one.st_mode));
  SEE(one.st_ino == copy.st_ino && one.st_ino != other.st_ino);
  SEE(isatty(server));
  SEE(fsync(server));
}

CASE(descriptor, duplicates_share_one_stream) {
  const auto [client, server] = connected();
  const int copies[] = {MUST(dup(server)), MUST(dup2(server, 100)),
                        MUST(dup3(server, 101, O_CLOEXEC)), MUST(fcntl(server, F_DUPFD, 200)),
                        MUST(fcntl(server, F_DUPFD_CLOEXEC, 200))};
  MUST(close(server));
  deliver(client, copies[0], "abcde");
  for (const int copy : copies) {
    SEE(fcntl(copy, F_GETFD));
    see_recv(copy, 1);
    say(copy, "x");
    MUST(close(copy));
  }
  see_rest(client);
}

CASE(descriptor, duplicates_share_flags_and_shutdown) {
  const auto [client, server] = connected();
  const int copy = MUST(dup(server));
  set_nonblocking(copy);
  SEE(fcntl(server, F_GETFL));
  see_recv(server);
  SEE(shutdown(copy, SHUT_WR));
  SEE(send(server, "x", 1, 0));
  see_recv(client);
}

CASE(descriptor, duplicate_made_before_connect) {
  const int listener = tcp_socket();
  const int client = tcp_socket();
  const int listener_copy = MUST(dup(listener));
  const int client_copy = MUST(dup(client));
  MUST(bind_to(listener, ipv4_host()));
  MUST(listen(listener, 1));
  MUST(close(listener));
  MUST(connect_to(client, local_address(listener_copy)));
  see_exchange(client_copy, MUST(accept_from(listener_copy)));
}

CASE(descriptor, dup2_closes_its_target) {
  const auto [client, server] = connected();
  SEE(dup2(pattern_file(8), server) == server);
  see_recv(client);
  SEE(receives_pattern(server, 8));
}

CASE(descriptor, failed_or_idle_dup2_changes_nothing) {
  const auto [client, server] = connected();
  SEE(dup2(server, server) == server);
  SEE(dup3(server, server, 0));
  SEE(dup3(client, server, 1));
  SEE(dup2(999, server));
  SEE(dup2(server, -1));
  see_exchange(client, server);
}

CASE(descriptor, dup2_may_take_any_number) {
  const auto [client, server] = connected();
  const int file = pattern_file(1);
  for (int fd = 3; fd < 64; ++fd) {
    if (fd != client && fd != server) MUST(dup2(file, fd));
  }
  see_exchange(client, server);
  const Pair later = connected();
  see_exchange(later.client, later.server);
}

CASE(descriptor, number_is_reused_after_close) {
  const int server = moved_up(connected().server);
  MUST(close(server));
  see_reused_for_a_file(server);
}

CASE(descriptor, closed_by_raw_syscall) {
  const Pair pair = connected();
  const int server = moved_up(pair.server);
  SEE(syscall(SYS_close, server));
  see_recv(pair.client);
  see_reused_for_a_file(server);
}

CASE(descriptor, closed_by_close_range) {
  const auto [client, server] = connected();
  const auto number = static_cast<unsigned>(server);
  SEE(close_range(number, number, CLOSE_RANGE_CLOEXEC));
  SEE(fcntl(server, F_GETFD));
  see_exchange(client, server);
  SEE(close_range(number, number - 1, 0));
  SEE(close_range(number, number, 0));
  see_recv(client);
  see_reused_for_a_file(server);
}

CASE(descriptor, survives_the_closing_of_all_others) {
  const Pair pair = connected();
  MUST(dup2(pair.client, 100));
  MUST(dup2(pair.server, 101));
  SEE(close_range(3, 99, 0));
  closefrom(102);
  see_exchange(100, 101);
  for (int fd = 3; fd < 4096; ++fd) {
    if (fd != 100 && fd != 101) close(fd);
  }
  see_exchange(100, 101);
  const Pair later = connected();
  see_exchange(later.client, later.server);
}

CASE(descriptor, nonblocking_comes_and_goes) {
  const Pair pair = connected();
  int on = 1;
  SEE(fcntl(pair.server, F_GETFL));
  SEE(ioctl(pair.server, FIONBIO, &on));
  SEE(fcntl(pair.server, F_GETFL));
  see_recv(pair.server);
  SEE(fcntl(pair.server, F_SETFL, O_APPEND));
  SEE(fcntl(pair.server, F_GETFL));
  const auto sender = once_blocked([&] { say(pair.client, "x"); });
  see_recv(pair.server);
}

CASE(descriptor, other_controls) {
  const int fd = connected().server;
  SEE(fcntl(fd, F_SETFD, FD_CLOEXEC));
  SEE(fcntl(fd, F_GETFD));
  SEE(ioctl(fd, FIONCLEX));
  SEE(fcntl(fd, F_GETFD));
  SEE(fcntl(fd, F_SETOWN, getpid()));
  SEE(fcntl(fd, F_GETOWN) == getpid());
  SEE(fcntl(fd, 9999));
  SEE(queued(fd, TIOCGPGRP));
  SEE(ioctl(fd, FIONREAD, nullptr));
}

CASE(descriptor, counts_unread_bytes) {
  const auto [client, server] = connected();
  SEE(queued(tcp_socket(), FIONREAD));
  SEE(queued(listening().fd, FIONREAD));
  SEE(queued(server, FIONREAD));
  deliver(client, server, "abcde");
  SEE(queued(server, FIONREAD));
  see_recv(server, 2);
  MUST(close(client));
  await(server, POLLRDHUP);
  SEE(queued(server, FIONREAD));
}

CASE(descriptor, counts_unsent_bytes) {
  const auto [client, server] = connected_narrowly();
  SEE(queued(client, SIOCOUTQ));
  const std::size_t taken = fill(client);
  SEE(queued(client, SIOCOUTQ) > 0);
  SEE(queued(client, SIOCOUTQNSD) > 0);
  SEE(receives_pattern(server, taken));
  await_that([fd = client] { return queued(fd, SIOCOUTQ) == 0; });
}

CASE(descriptor, other_sockets_pass_through) {
  const int udp = MUST(socket(AF_INET, SOCK_DGRAM, 0));
  MUST(bind_to(udp, ipv4_host()));
  SEE(connect_to(udp, local_address(udp)));
  say(udp, "one");
  say(udp, "two");
  see_recv(udp, 2);
  see_recv(udp);
  int local[2];
  SEE(socketpair(AF_UNIX, SOCK_STREAM, 0, local));
  see_exchange(local[0], local[1]);
  SEE_OPTION(local[0], SOL_SOCKET, SO_DOMAIN);
  SEE(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP));
  SEE(socket(AF_INET, SOCK_STREAM | 0x100, 0));
  SEE(socketpair(AF_INET, SOCK_STREAM, 0, local));
}

}  // namespace
}  // namespace weir::differential
