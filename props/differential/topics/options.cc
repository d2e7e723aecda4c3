// The options of socket(7), tcp(7) and ip(7).

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

struct Option {
  const char* name;
  int level;
  int number;
  int value;
};

#define OPTION(level, name, value) \
  { #name, level, name, value }

constexpr Option kSettable[] = {
    OPTION(SOL_SOCKET, SO_REUSEADDR, 1),
    OPTION(SOL_SOCKET, SO_REUSEPORT, 1),
    OPTION(SOL_SOCKET, SO_KEEPALIVE, 7),
    OPTION(SOL_SOCKET, SO_OOBINLINE, 1),
    OPTION(SOL_SOCKET, SO_SNDBUF, 50000),
    OPTION(SOL_SOCKET, SO_RCVBUF, 60000),
    OPTION(IPPROTO_TCP, TCP_NODELAY, 1),
    OPTION(IPPROTO_TCP, TCP_KEEPIDLE, 30),
    OPTION(IPPROTO_TCP, TCP_KEEPINTVL, 5),
    OPTION(IPPROTO_TCP, TCP_KEEPCNT, 3),
    OPTION(IPPROTO_TCP, TCP_USER_TIMEOUT, 90000),
    OPTION(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 16384),
    OPTION(IPPROTO_TCP, TCP_LINGER2, 20),
    OPTION(IPPROTO_IP, IP_TOS, 0x10),
    OPTION(IPPROTO_IP, IP_TTL, 33),
};

void set_all(int fd) {
  for (const Option& option : kSettable) {
    see(option.name, set_option(fd, option.level, option.number, option.value));
  }
}

void see_all(int fd) {
  for (const Option& option : kSettable) see_option(option.name, fd, option.level, option.number);
}

int int_option(int fd, int level, int option) {
  int value = 0;
  socklen_t length = sizeof value;
  MUST(getsockopt(fd, level, option, &value, &length));
  return value;
}

int tcp_state(int fd) {
  tcp_info info{};
  socklen_t length = sizeof info;
  MUST(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length));
  return info.tcpi_state;
}

CASE(option, identity_and_defaults) {
  const auto [client, server] = connected();
  for (const int fd : {tcp_socket(), client, server}) {
    SEE_OPTION(fd, SOL_SOCKET, SO_TYPE);
    SEE_OPTION(fd, SOL_SOCKET, SO_DOMAIN);
    SEE_OPTION(fd, SOL_SOCKET, SO_PROTOCOL);
    SEE_OPTION(fd, SOL_SOCKET, SO_ACCEPTCONN);
    SEE_OPTION(fd, SOL_SOCKET, SO_KEEPALIVE);
    SEE_OPTION(fd, SOL_SOCKET, SO_LINGER);
    SEE_OPTION(fd, SOL_SOCKET, SO_RCVLOWAT);
    SEE_OPTION(fd, SOL_SOCKET, SO_SNDLOWAT);
    SEE_OPTION(fd, IPPROTO_TCP, TCP_NODELAY);
    SEE_OPTION(fd, IPPROTO_TCP, TCP_CORK);
    SEE_OPTION(fd, IPPROTO_TCP, TCP_FASTOPEN);
    SEE_OPTION(fd, IPPROTO_IP, IP_OPTIONS);
    SEE(int_option(fd, SOL_SOCKET, SO_SNDBUF) > 0);
    SEE(int_option(fd, SOL_SOCKET, SO_RCVBUF) > 0);
    SEE(int_option(fd, IPPROTO_TCP, TCP_MAXSEG) >= 536);
    SEE(int_option(fd, IPPROTO_TCP, TCP_QUICKACK) >= 0);
    SEE(int_option(fd, SOL_SOCKET, SO_INCOMING_NAPI_ID) >= 0);
  }
}

CASE(option, set_on_a_connection) {
  const auto [client, server] = connected();
  set_all(server);
  see_all(server);
  see_exchange(client, server);
}

CASE(option, kept_through_connect) {
  const Listener listener = listening();
  const int client = tcp_socket();
  set_all(client);
  MUST(connect_to(client, listener.address));
  see_all(client);
  see_exchange(client, MUST(accept_from(listener.fd)));
}

CASE(option, inherited_from_the_listener) {
  const Listener listener = listening();
  set_all(listener.fd);
  see_all(connected_to(listener).server);
}

CASE(option, linger_is_inherited_and_obeyed) {
  const Listener listener = listening();
  linger value{5, 0};
  SEE(setsockopt(listener.fd, SOL_SOCKET, SO_LINGER, &value, sizeof(int)));
  SEE(setsockopt(listener.fd, SOL_SOCKET, SO_LINGER, &value, sizeof value));
  const auto [client, server] = connected_to(listener);
  socklen_t length = sizeof value;
  SEE(getsockopt(server, SOL_SOCKET, SO_LINGER, &value, &length));
  note("on %d, for %d s", value.l_onoff, value.l_linger);
  MUST(close(server));
  see_recv(client);
}

CASE(option, errors) {
  const int fd = connected().client;
  int value = 1;
  SEE(setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &value, 1));
  SEE(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &value, 1));
  SEE(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, nullptr, sizeof value));
  SEE(set_option(fd, SOL_SOCKET, 9999, 1));
  SEE(set_option(fd, IPPROTO_TCP, 9999, 1));
  SEE(set_option(fd, 9999, 1, 1));
  SEE(set_option(fd, SOL_SOCKET, SO_TYPE, 1));
  SEE(set_option(fd, SOL_SOCKET, SO_ERROR, 1));
  SEE(set_option(fd, SOL_SOCKET, SO_SNDLOWAT, 1));
  SEE(set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 0));
  SEE(set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1));
  SEE_OPTION(fd, SOL_SOCKET, 9999);
  SEE_OPTION(fd, 9999, 1);
  SEE(getsockopt(fd, SOL_SOCKET, SO_ERROR, &value, nullptr));
}

CASE(option, cut_to_the_buffer) {
  const int fd = connected().client;
  for (const int option : {SO_TYPE, SO_ERROR}) {
    int value = -1;
    socklen_t length = 1;
    SEE(getsockopt(fd, SOL_SOCKET, option, &value, &length));
    note("%x in %u bytes", value, length);
  }
}

CASE(option, timeouts_read_back) {
  const int fd = connected().client;
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    timeval time{0, 1000000};
    socklen_t length = sizeof time;
    SEE(setsockopt(fd, SOL_SOCKET, option, &time, length));
    SEE(setsockopt(fd, SOL_SOCKET, option, &time, 4));
    set_timeout(fd, option, 2500);
    SEE(getsockopt(fd, SOL_SOCKET, option, &time, &length));
    note("%ld s, %ld us", time.tv_sec, time.tv_usec);
  }
}

CASE(option, smallest_buffers_still_carry_data) {
  const Listener listener = listening();
  const int client = tcp_socket();
  for (const int option : {SO_SNDBUF, SO_RCVBUF}) {
    SEE(set_option(client, SOL_SOCKET, option, 1));
    SEE(int_option(client, SOL_SOCKET, option));
  }
  MUST(connect_to(client, listener.address));
  const int server = MUST(accept_from(listener.fd));
  warm_up(client, server);
  const Thread sender([&] { send_pattern(server, 20000); });
  SEE(receives_pattern(client, 20000));
}

CASE(option, cork_releases_its_bytes) {
  const auto [client, server] = connected();
  SEE(set_option(client, IPPROTO_TCP, TCP_CORK, 1));
  SEE_OPTION(client, IPPROTO_TCP, TCP_CORK);
  say(client, "by time");
  see_recv(server, 7, MSG_WAITALL);
  say(client, "by uncorking");
  SEE(set_option(client, IPPROTO_TCP, TCP_CORK, 0));
  see_recv(server, 12, MSG_WAITALL);
}

CASE(option, keep_alives_leave_the_stream_alone) {
  const auto [client, server] = connected();
  SEE(set_option(client, SOL_SOCKET, SO_KEEPALIVE, 1));
  SEE(set_option(client, IPPROTO_TCP, TCP_KEEPIDLE, 1));
  pollfd entries[] = {{client, POLLIN, 0}, {server, POLLIN, 0}};
  SEE(poll(entries, 2, 1200));
  see_exchange(client, server);
}

CASE(option, low_water_mark) {
  const Pair pair = connected();
  deliver(pair.client, pair.server, "ab");
  SEE(set_option(pair.server, SOL_SOCKET, SO_RCVLOWAT, 4));
  see_readiness(pair.server);
  see_recv(pair.server, 9, MSG_DONTWAIT | MSG_PEEK);
  {
    const auto sender = once_blocked([&] { say(pair.client, "cdef"); });
    see_recv(pair.server);
  }
  say(pair.client, "g");
  MUST(close(pair.client));
  await(pair.server, POLLIN);
  see_recv(pair.server);
}

CASE(option, deferred_accept) {
  const Listener listener = listening();
  SEE(set_option(listener.fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, 1));
  SEE_OPTION(listener.fd, IPPROTO_TCP, TCP_DEFER_ACCEPT);
  say(client_of(listener.address), "x");
  see_recv(MUST(accept_from(listener.fd)));
}

CASE(option, tcp_info_follows_the_state) {
  const auto [client, server] = connected();
  SEE(tcp_state(tcp_socket()));
  SEE(tcp_state(listening().fd));
  SEE(tcp_state(client));
  SEE(tcp_state(server));
  MUST(shutdown(client, SHUT_WR));
  see_recv(server);
  SEE(tcp_state(server));
  abort_connection(server);
  await(client, POLLHUP);
  SEE(tcp_state(client));
}

CASE(option, congestion_control_has_a_name) {
  const int fd = connected().client;
  char name[16] = "";
  socklen_t length = sizeof name;
  SEE(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4));
  SEE(getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &length));
  note("%s in %u bytes", name, length);
}

CASE(option, segment_size_and_state_are_the_kernels) {
  const auto [client, server] = connected();
  see_exchange(client, server);
  SEE(int_option(client, IPPROTO_TCP, TCP_MAXSEG) > 536);
  SEE(tcp_state(server));
  MUST(close(client));
  await_that([fd = server] { return tcp_state(fd) == TCP_CLOSE_WAIT; });  // With no other call.
  see_recv(server);
}

}  // namespace
}  // namespace weir::differential
