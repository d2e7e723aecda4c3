// Setting connections up: socket(2), bind(2), listen(2), connect(2) and accept(2).
#include <sys/resource.h>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

void see_flags(int fd) {
  SEE(fcntl(fd, F_GETFL));
  SEE(fcntl(fd, F_GETFD));
}

// Starts a non-blocking connect and waits for its outcome.
int connect_in_background(const Address& address) {
  const int fd = tcp_socket(SOCK_NONBLOCK);
  SEE(connect_to(fd, address));
  await(fd, POLLOUT);
  return fd;
}

CASE(connect, completes_before_accept) {
  const Listener listener = listening();
  const int client = tcp_socket();
  SEE(connect_to(client, listener.address));
  see_readiness(client);
  say(client, "early");
  MUST(close(client));
  see_rest(MUST(accept_from(listener.fd)));
}

CASE(connect, fresh_socket) {
  const int fd = tcp_socket();
  Address address;
  see_readiness(fd);
  see_recv(fd);
  SEE(send(fd, "x", 1, 0));
  SEE(getpeername(fd, address.raw(), &address.size));
  SEE(local_address(fd) == wildcard(AF_INET));
  SEE(accept_from(fd));
  see_pending_error(fd);
}

CASE(connect, flags_in_the_type) {
  const Listener listener = listening();
  const int fd = MUST(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP));
  SEE(connect_to(fd, listener.address));
  await(fd, POLLOUT);
  see_flags(fd);
  see_recv(fd);
  see_exchange(fd, MUST(accept_from(listener.fd)));
}

CASE(connect, refused) {
  const int fd = tcp_socket();
  const Address address = closed_port();
  SEE(connect_to(fd, address));
  see_pending_error(fd);
  see_readiness(fd);
  see_recv(fd);
  SEE(connect_to(fd, address));
}

CASE(connect, elsewhere_after_a_refusal) {
  const int fd = tcp_socket();
  const Listener listener = listening();
  SEE(connect_to(fd, closed_port()));
  SEE(connect_to(fd, listener.address));
  see_exchange(fd, MUST(accept_from(listener.fd)));
}

CASE(connect, again_once_the_server_listens) {
  const int listener = tcp_socket();
  MUST(bind_to(listener, ipv4_host()));
  SEE(connect_to(tcp_socket(), local_address(listener)));
  MUST(listen(listener, 1));
  const int client = client_of(local_address(listener));
  see_exchange(client, MUST(accept_from(listener)));
}

CASE(connect, twice) {
  const Listener listener = listening();
  const int client = client_of(listener.address);
  const int server = MUST(accept_from(listener.fd));
  SEE(connect_to(client, listener.address));
  SEE(connect_to(server, listener.address));
  SEE(connect_to(listener.fd, listener.address));
  SEE(listen(client, 1));
  SEE(listen(server, 1));
  SEE(bind_to(client, ipv4_host()));
  SEE(bind_to(server, ipv4_host()));
  SEE(accept_from(client));
  see_exchange(client, server);
}

CASE(connect, bad_addresses) {
  const Listener listener = listening();
  const int fd = tcp_socket();
  Address wrong_family = listener.address;
  wrong_family.ipv4.sin_family = AF_UNIX;
  SEE(connect(fd, listener.address.raw(), 4));
  SEE(connect(fd, listener.address.raw(), 4096));
  SEE(connect(fd, nullptr, listener.address.size));
  SEE(connect_to(fd, wrong_family));
  SEE(connect_to(fd, mapped_host().with_port(listener.address.port())));
  SEE(connect_to(fd, ipv4_host()));
  SEE(connect_to(fd, listener.address));
}

CASE(connect, nonblocking_then_so_error) {
  const Listener listener = listening();
  const int fd = connect_in_background(listener.address);
  see_readiness(fd);
  see_pending_error(fd);
  SEE(peer_address(fd) == listener.address);
  see_exchange(fd, MUST(accept_from(listener.fd)));
}

CASE(connect, nonblocking_then_connect_again) {
  const Listener listener = listening();
  const int fd = connect_in_background(listener.address);
  SEE(connect_to(fd, listener.address));
  SEE(connect_to(fd, listener.address));
}

CASE(connect, nonblocking_by_retrying_alone) {
  const Listener listener = listening();
  const int fd = tcp_socket(SOCK_NONBLOCK);
  SEE(connect_to(fd, listener.address));
  const Address local = local_address(fd);
  SEE(local.port() != 0 && local.with_port(0) == ipv4_host());
  int result = 0;
  await_that([&] { return (result = connect_to(fd, listener.address)) == 0 || errno != EALREADY; });
  SEE(result);
  SEE(local_address(fd) == local);
}

CASE(connect, nonblocking_by_sending_alone) {
  const Listener listener = listening();
  const int fd = tcp_socket(SOCK_NONBLOCK);
  SEE(connect_to(fd, listener.address));
  ssize_t sent = 0;
  await_that([&] { return (sent = send(fd, "x", 1, 0)) != -1 || errno != EAGAIN; });
  SEE(sent);
  see_recv(MUST(accept_from(listener.fd)));
}

CASE(connect, nonblocking_then_a_blocking_send) {
  const Listener listener = listening();
  const int fd = tcp_socket(SOCK_NONBLOCK);
  SEE(connect_to(fd, listener.address));
  MUST(fcntl(fd, F_SETFL, 0));
  SEE(send(fd, "x", 1, 0));
  see_recv(MUST(accept_from(listener.fd)));
}

CASE(connect, nonblocking_goes_on_unattended) {
  const Listener listener = listening();
  SEE(connect_to(tcp_socket(SOCK_NONBLOCK), listener.address));
  SEE_OK(accept_from(listener.fd));
}

CASE(connect, nonblocking_refused_then_so_error) {
  const int fd = connect_in_background(closed_port());
  see_readiness(fd);
  see_pending_error(fd);
  see_pending_error(fd);
  see_readiness(fd);
  SEE(send(fd, "x", 1, 0));
}

CASE(connect, nonblocking_refused_then_other_calls) {
  const Address address = closed_port();
  SEE(connect_to(connect_in_background(address), address));
  SEE(send(connect_in_background(address), "x", 1, 0));
  see_recv(connect_in_background(address));
}

CASE(connect, abandoned_attempts_harm_nobody) {
  const Listener listener = listening();
  for (int i = 0; i < 4; ++i) {
    const int fd = tcp_socket(SOCK_NONBLOCK);
    connect_to(fd, listener.address);
    SEE(close(fd));
  }
  say(client_of(listener.address), "x");
  char byte = 0;
  await_that([&] { return read(MUST(accept_from(listener.fd)), &byte, 1) == 1; });
  SEE(byte);
}

CASE(connect, dissolved_by_af_unspec) {
  const auto [client, server] = connected();
  Address address = wildcard(AF_UNSPEC);
  SEE(connect_to(client, address));
  SEE(getpeername(client, address.raw(), &address.size));
  see_recv(server);
}

CASE(listen, socket_carries_no_data) {
  const Listener listener = listening();
  Address address;
  see_readiness(listener.fd);
  see_recv(listener.fd);
  SEE(send(listener.fd, "x", 1, 0));
  SEE(getpeername(listener.fd, address.raw(), &address.size));
  SEE_OPTION(listener.fd, SOL_SOCKET, SO_ACCEPTCONN);
}

CASE(listen, without_bind) {
  const int listener = tcp_socket();
  SEE(listen(listener, 1));
  const Address address = local_address(listener);
  SEE(address.with_port(0) == wildcard(AF_INET));
  const int client = client_of(ipv4_host().with_port(address.port()));
  see_exchange(client, MUST(accept_from(listener)));
}

CASE(listen, again_and_with_odd_backlogs) {
  const Listener listener = listening(0);
  const int client = client_of(listener.address);
  await(listener.fd, POLLIN);
  SEE(listen(listener.fd, -1));
  SEE(listen(listener.fd, 1 << 30));
  for (int i = 0; i < 3; ++i) SEE(connect_to(tcp_socket(), listener.address));
  see_exchange(client, MUST(accept_from(listener.fd)));
}

CASE(listen, backlog_holds_connections_in_order) {
  const Listener listener = listening(4);
  for (const char* name : {"1", "2", "3", "4", "5"}) {
    const int client = client_of(listener.address);
    say(client, name);
  }
  for (int i = 0; i < 5; ++i) see_recv(MUST(accept_from(listener.fd)));
  see_readiness(listener.fd);
}

CASE(listen, clients_past_the_backlog_get_in_later) {
  const Listener listener = listening(1);
  int clients[4];
  for (int& client : clients) {
    client = tcp_socket(SOCK_NONBLOCK);
    SEE(connect_to(client, listener.address));
  }
  const Thread server([&] {
    for (int i = 0; i < 4; ++i) say(MUST(accept_from(listener.fd)), "x");
  });
  // The kernel forgets a client whose SYN cookie met a full queue, until that client sends.
  for (const int client : clients) {
    await(client, POLLOUT);
    say(client, "y");
  }
  for (const int client : clients) {
    await(client, POLLIN);
    see_recv(client);
  }
}

CASE(listen, close_resets_those_waiting) {
  const Listener listener = listening();
  const int client = client_of(listener.address);
  await(listener.fd, POLLIN);
  SEE(close(listener.fd));
  see_recv(client);
  SEE(connect_to(tcp_socket(), listener.address));
}

CASE(listen, shutdown_stops_it) {
  const Listener listener = listening();
  SEE(shutdown(listener.fd, SHUT_WR));
  const auto stopper = once_blocked([&] { shutdown(listener.fd, SHUT_RD); });
  SEE(accept_from(listener.fd));
  see_readiness(listener.fd);
}

CASE(listen, shutdown_refuses_newcomers) {
  const Listener listener = listening();
  SEE(shutdown(listener.fd, SHUT_RDWR));
  SEE(connect_to(tcp_socket(), listener.address));
  SEE_OPTION(listener.fd, SOL_SOCKET, SO_ACCEPTCONN);
}

CASE(accept, nonblocking_listener_gives_blocking_sockets) {
  const Listener listener = listening();
  set_nonblocking(listener.fd);
  MUST(fcntl(listener.fd, F_SETFD, FD_CLOEXEC));
  SEE(accept_from(listener.fd));
  const int client = client_of(listener.address);
  await(listener.fd, POLLIN);
  see_readiness(listener.fd);
  const int server = MUST(accept_from(listener.fd));
  see_flags(server);
  SEE(accept_from(listener.fd));
  const auto sender = once_blocked([&] { say(client, "x"); });
  see_recv(server);
}

CASE(accept, accept4_flags) {
  const Listener listener = listening();
  const int client = client_of(listener.address);
  SEE(accept4(listener.fd, nullptr, nullptr, 1));
  const int server = MUST(accept4(listener.fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  see_flags(server);
  see_recv(server);
  see_exchange(client, server);
}

CASE(accept, connection_that_was_reset_meanwhile) {
  const Listener listener = listening();
  const int client = client_of(listener.address);
  await(listener.fd, POLLIN);
  abort_connection(client);
  see_recv(MUST(accept_from(listener.fd)));
}

CASE(accept, out_of_descriptors_keeps_the_connection) {
  const Listener listener = listening();
  const int client = client_of(listener.address);
  await(listener.fd, POLLIN);
  rlimit limit{};
  MUST(getrlimit(RLIMIT_NOFILE, &limit));
  const rlimit none{3, limit.rlim_max};
  MUST(setrlimit(RLIMIT_NOFILE, &none));
  SEE(accept_from(listener.fd));
  SEE(socket(AF_INET, SOCK_STREAM, 0));
  MUST(setrlimit(RLIMIT_NOFILE, &limit));
  see_exchange(client, MUST(accept_from(listener.fd)));
}

CASE(connect, by_sendmsg_with_fast_open) {
  Listener listener = listening();
  const int client = tcp_socket();
  char word[] = "early";
  iovec piece{word, 5};
  const msghdr message{listener.address.raw(), listener.address.size, &piece, 1, nullptr, 0, 0};
  if (SEE(sendmsg(client, &message, MSG_FASTOPEN)) == -1) return;  // The host has turned it off.
  const int server = MUST(accept_from(listener.fd));
  see_recv(server, 5, MSG_WAITALL);
  warm_up(client, server);
  see_exchange(client, server);
}

CASE(connect, on_descriptor_2_while_weir_logs_there) {
  restart_with("WEIR_LOG", "1");
  const Listener listener = listening();
  MUST(close(STDERR_FILENO));
  const int client = tcp_socket();
  SEE(client);
  SEE(connect_to(client, listener.address));
  const int server = MUST(accept_from(listener.fd));
  const Pair logged = connected_to(listener);
  see_exchange(logged.client, logged.server);
  say(client, "only this");
  MUST(close(client));
  see_rest(server);
}

CASE(listen, sigio_announces_a_client) {
  const Listener listener = listening();
  count_signal(SIGIO, SA_RESTART);
  SEE(fcntl(listener.fd, F_SETOWN, getpid()));
  SEE(fcntl(listener.fd, F_SETFL, O_ASYNC));
  const int client = client_of(listener.address);
  await_that([] { return signals_counted() > 0; });
  see_exchange(client, MUST(accept_from(listener.fd)));
}

}  // namespace
}  // namespace weir::differential
