// How connections end: shutdown(2), close(2), resets, and peers that exit or die.
#include <cstdlib>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

// Resets a connection from the client's side, and returns the server's end once it knows.
int reset_end(const char* last_words = "") {
  const auto [client, server] = connected();
  if (*last_words != '\0') deliver(client, server, last_words);
  abort_connection(client);
  await(server, POLLHUP);
  return server;
}

// A child connects, sends more than a receive buffer holds and at once leaves in the given way.
void see_all_arrive_despite(void (*leave)(int)) {
  constexpr std::size_t kSize = 1 << 20;
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    send_pattern(warm_client_of(listener.address), kSize);
    leave(0);
  });
  const int server = warm_accept_from(listener.fd);
  SEE(receives_pattern(server, kSize));
  see_recv(server);
  see_exit(child);
}

CASE(ending, close_follows_the_data) {
  const auto [client, server] = connected();
  say(client, "last words");
  SEE(close(client));
  see_rest(server);
  see_recv(server);
  see_recv(server, 1, MSG_PEEK | MSG_DONTWAIT);
  see_readiness(server);
  see_pending_error(server);
}

CASE(ending, close_returns_with_bytes_queued) {
  const auto [client, server] = connected_narrowly();
  const std::size_t taken = fill(client);
  SEE(close(client));
  SEE(receives_pattern(server, taken));
  see_recv(server);
}

CASE(ending, close_wakes_the_reader) {
  const Pair pair = connected();
  const auto closer = once_blocked([&] { close(pair.client); });
  see_recv(pair.server);
}

CASE(ending, close_cuts_wait_all_short) {
  const Pair pair = connected();
  say(pair.client, "abc");
  const auto closer = once_blocked([&] { close(pair.client); });
  see_recv(pair.server, 9, MSG_WAITALL);
  see_recv(pair.server, 9, MSG_WAITALL);
}

CASE(ending, half_close_leaves_the_other_way_open) {
  const auto [client, server] = connected();
  say(client, "request");
  SEE(shutdown(client, SHUT_WR));
  see_readiness(client);
  see_rest(server);
  see_readiness(server);
  say(server, "reply");
  SEE(close(server));
  see_rest(client);
  see_readiness(client);
}

CASE(ending, half_close_queues_behind_a_full_buffer) {
  const auto [client, server] = connected_narrowly();
  const std::size_t taken = fill(client);
  SEE(shutdown(client, SHUT_WR));
  see_readiness(client);
  SEE(receives_pattern(server, taken));
  see_recv(server);
}

CASE(ending, large_reply_after_half_close) {
  const Pair pair = connected_narrowly();
  MUST(shutdown(pair.client, SHUT_WR));
  see_recv(pair.server);
  const Thread replier([&] { send_pattern(pair.server, kLarge); });
  SEE(receives_pattern(pair.client, kLarge));
}

CASE(ending, send_after_own_shutdown) {
  const auto [client, server] = connected();
  SEE(shutdown(client, SHUT_WR));
  SEE(send(client, "x", 1, 0));
  SEE(send(client, "", 0, 0));
  SEE(shutdown(client, SHUT_WR));
  see_pending_error(client);
  see_recv(client, 1, MSG_DONTWAIT);
}

CASE(ending, shutdown_of_reading_keeps_what_arrives) {
  const auto [client, server] = connected();
  deliver(client, server, "before");
  SEE(shutdown(server, SHUT_RD));
  see_recv(server);
  see_recv(server);
  see_readiness(server);
  see_readiness(client);
  deliver(client, server, "after");
  see_recv(server);
  say(server, "still sends");
  see_recv(client, 11, MSG_WAITALL);
}

CASE(ending, shutdown_of_both_ways) {
  const auto [client, server] = connected();
  SEE(shutdown(client, SHUT_RDWR));
  see_readiness(client);
  see_recv(client);
  SEE(send(client, "x", 1, 0));
  see_recv(server);
  see_readiness(server);
}

CASE(ending, data_after_shutdown_of_both_ways_resets) {
  const auto [client, server] = connected();
  MUST(shutdown(client, SHUT_RDWR));
  see_recv(server);
  SEE(send(server, "x", 1, 0));
  await(server, POLLHUP);
  see_pending_error(server);
  SEE(send(server, "x", 1, 0));
}

CASE(ending, both_ends_shut_down) {
  const auto [client, server] = connected();
  Address peer;
  MUST(shutdown(client, SHUT_WR));
  see_recv(server);
  SEE(getpeername(server, peer.raw(), &peer.size));
  MUST(shutdown(server, SHUT_WR));
  see_recv(client);
  see_readiness(client);
  see_readiness(server);
  SEE(getpeername(client, peer.raw(), &peer.size));
  SEE(shutdown(client, SHUT_RDWR));
  see_pending_error(client);
}

CASE(ending, shutdown_errors) {
  const auto [client, server] = connected();
  SEE(shutdown(client, 3));
  SEE(shutdown(client, -1));
  SEE(shutdown(tcp_socket(), SHUT_WR));
  SEE(shutdown(tcp_socket(), 3));
  see_exchange(client, server);
}

CASE(ending, first_send_to_a_closed_peer_succeeds) {
  const auto [client, server] = connected();
  MUST(close(client));
  see_recv(server);
  SEE(send(server, "x", 1, 0));
  await(server, POLLHUP);
  see_readiness(server);
  see_recv(server);
  SEE(send(server, "x", 1, 0));
  see_readiness(server);
  SEE(send(server, "x", 1, 0));
}

CASE(ending, reset_is_reported_once_to_recv) {
  const int fd = reset_end();
  see_readiness(fd);
  see_recv(fd);
  see_readiness(fd);
  see_recv(fd);
  SEE(send(fd, "x", 1, 0));
}

CASE(ending, reset_is_reported_once_to_send) {
  const int fd = reset_end();
  count_signal(SIGPIPE);
  SEE(send(fd, "x", 1, 0));
  SEE(signals_counted());
  SEE(send(fd, "x", 1, 0));
  SEE(signals_counted());
  see_recv(fd);
}

CASE(ending, reset_is_reported_once_to_so_error) {
  const int fd = reset_end();
  see_pending_error(fd);
  see_pending_error(fd);
  see_recv(fd);
}

CASE(ending, reset_leaves_the_socket_unconnected) {
  const int fd = reset_end();
  Address address;
  SEE(getpeername(fd, address.raw(), &address.size));
  SEE(local_address(fd).with_port(0) == ipv4_host());
  SEE(shutdown(fd, SHUT_WR));
  SEE(close(fd));
}

CASE(ending, reset_follows_bytes_already_received) {
  const int fd = reset_end("abcdef");
  see_recv(fd, 2);
  see_recv(fd, 9, MSG_WAITALL);
  see_recv(fd, 9, MSG_PEEK);
  see_recv(fd);
}

CASE(ending, reset_wakes_the_reader) {
  const Pair pair = connected();
  const auto closer = once_blocked([&] { abort_connection(pair.client); });
  see_recv(pair.server);
}

CASE(ending, reset_wakes_the_writer) {
  const Pair pair = connected_narrowly();
  const auto closer = once_blocked([&] {
    await(pair.server, POLLIN);
    close(pair.server);
  });
  const auto sent = static_cast<std::size_t>(MUST(send(pair.client, pattern(), kLarge, 0)));
  SEE(sent < kLarge);
  SEE(send(pair.client, "x", 1, 0));
  SEE(send(pair.client, "x", 1, 0));
}

CASE(ending, reset_after_half_close) {
  const auto [client, server] = connected();
  MUST(shutdown(client, SHUT_WR));
  see_recv(server);
  abort_connection(client);
  await(server, POLLHUP);
  see_recv(server);
  see_pending_error(server);
}

CASE(ending, close_with_unread_data_resets) {
  const auto [client, server] = connected();
  deliver(client, server, "unread");
  SEE(close(server));
  see_recv(client);
  see_recv(client);
}

CASE(ending, linger_waits_for_delivery) {
  const Pair pair = connected_narrowly();
  const linger patient{1, 60};
  SEE(setsockopt(pair.client, SOL_SOCKET, SO_LINGER, &patient, sizeof patient));
  const std::size_t taken = fill(pair.client);
  bool intact = false;
  auto reader = once_blocked([&] { intact = receives_pattern(pair.server, taken); });
  SEE(close(pair.client));
  await(pair.server, POLLRDHUP);
  reader.join();
  SEE(intact);
  see_recv(pair.server);
}

CASE(ending, linger_runs_out_and_loses_nothing) {
  const auto [client, server] = connected_narrowly();
  const linger one_second{1, 1};
  MUST(setsockopt(client, SOL_SOCKET, SO_LINGER, &one_second, sizeof one_second));
  const std::size_t taken = fill(client);
  const Stopwatch stopwatch;
  SEE(close(client));
  SEE(stopwatch.ran_for(1000));
  SEE(receives_pattern(server, taken));
  see_recv(server);
}

CASE(ending, exit_right_after_send) { see_all_arrive_despite(std::exit); }

CASE(ending, underscore_exit_right_after_send) { see_all_arrive_despite(_exit); }

CASE(ending, quick_exit_right_after_send) { see_all_arrive_despite(std::quick_exit); }

CASE(ending, exit_with_unread_data_resets) {
  const Listener listener = listening();
  const pid_t child = in_child([&] { await(warm_client_of(listener.address), POLLIN); });
  const int server = warm_accept_from(listener.fd);
  say(server, "unread");
  see_recv(server);
  see_exit(child);
}

// On RDMA its record differs by design: see props/differential/compare.
CASE(ending, killed_peer) {
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    say(warm_client_of(listener.address), "alive");
    pause();
  });
  const int server = warm_accept_from(listener.fd);
  see_recv(server, 5, MSG_WAITALL);
  const auto killer = once_blocked([&] { kill(child, SIGKILL); });
  char byte = 0;
  see("first recv after the peer's death", recv(server, &byte, 1, 0));
  see_recv(server);
  see_exit(child);
}

CASE(ending, killed_peer_with_unread_data) {
  const Listener listener = listening();
  const Gate has_data;
  const pid_t child = in_child([&] {
    await(warm_client_of(listener.address), POLLIN);
    has_data.open();
    pause();
  });
  const int server = warm_accept_from(listener.fd);
  say(server, "unread");
  has_data.pass();
  MUST(kill(child, SIGKILL));
  see_recv(server);
  SEE(send(server, "x", 1, 0));
  see_exit(child);
}

}  // namespace
}  // namespace weir::differential
