// poll(2) and select(2), over sockets mixed with other descriptors.
#include <sys/eventfd.h>
#include <sys/select.h>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

template <std::size_t kCount>
void see_poll(pollfd (&entries)[kCount], int timeout) {
  for (pollfd& entry : entries) entry.revents = -1;
  SEE(poll(entries, kCount, timeout));
  for (const pollfd& entry : entries) see_events("  revents", static_cast<unsigned>(entry.revents));
}

fd_set set_of(std::initializer_list<int> fds) {
  fd_set set;
  FD_ZERO(&set);
  for (const int fd : fds) FD_SET(fd, &set);
  return set;
}

// Selects on the descriptors in all three sets, without waiting.
void see_select(std::initializer_list<int> fds) {
  fd_set in = set_of(fds);
  fd_set out = in;
  fd_set odd = in;
  timeval now{};
  SEE(select(FD_SETSIZE, &in, &out, &odd, &now));
  for (const int fd : fds) {
    note("  read %d, write %d, except %d", FD_ISSET(fd, &in), FD_ISSET(fd, &out),
         FD_ISSET(fd, &odd));
  }
}

CASE(poll, follows_the_data) {
  const auto [client, server] = connected();
  see_readiness(server);
  deliver(client, server, "ab");
  see_readiness(server);
  see_recv(server, 1);
  see_readiness(server);
  see_recv(server, 1);
  see_readiness(server);
}

CASE(poll, reports_only_what_was_asked) {
  const auto [client, server] = connected();
  say(client, "x");
  MUST(shutdown(client, SHUT_WR));
  await(server, POLLRDHUP);
  pollfd entries[] = {{server, POLLIN, 0},     {server, POLLOUT, 0},
                      {server, POLLRDNORM, 0}, {server, POLLWRNORM, 0},
                      {server, POLLRDHUP, 0},  {server, POLLPRI | POLLRDBAND | POLLWRBAND, 0},
                      {server, 0, 0}};
  see_poll(entries, 0);
}

CASE(poll, reports_a_reset_unasked) {
  const Pair pair = connected();
  const auto closer = once_blocked([&] { abort_connection(pair.client); });
  pollfd entry{pair.server, 0, 0};
  SEE(poll(&entry, 1, -1));
  await(pair.server, POLLHUP);
  pollfd entries[] = {entry};
  see_poll(entries, 0);
}

CASE(poll, mixed_descriptors) {
  const auto [client, server] = connected();
  const Listener listener = listening();
  const Pipe pipe;
  const int counter = MUST(eventfd(1, 0));
  const int file = pattern_file(1);
  deliver(client, server, "x");
  pollfd entries[] = {{server, POLLIN, 0},   {client, POLLIN, 0},   {listener.fd, POLLIN, 0},
                      {pipe.out, POLLIN, 0}, {pipe.in, POLLOUT, 0}, {counter, POLLIN, 0},
                      {file, POLLIN, 0},     {-1, POLLIN, 0},       {~server, POLLIN, 0},
                      {999, POLLIN, 0}};
  see_poll(entries, -1);
}

CASE(poll, is_woken_by_each_kind) {
  const Pair pair = connected();
  const Listener listener = listening();
  const Pipe pipe;
  pollfd entries[] = {{pair.server, POLLIN, 0}, {pipe.out, POLLIN, 0}, {listener.fd, POLLIN, 0}};
  {
    const auto sender = once_blocked([&] { say(pair.client, "x"); });
    see_poll(entries, -1);
    see_recv(pair.server);
  }
  {
    const auto connector = once_blocked([&] { client_of(listener.address); });
    see_poll(entries, -1);
    MUST(accept_from(listener.fd));
  }
  const auto writer = once_blocked([&] { say(pipe.in, "x"); });
  see_poll(entries, -1);
}

CASE(poll, is_woken_by_room_to_send) {
  const Pair pair = connected_narrowly();
  const std::size_t taken = fill(pair.client);
  const auto reader = once_blocked([&] { receives_pattern(pair.server, taken); });
  pollfd entries[] = {{pair.client, POLLIN | POLLOUT, 0}};
  see_poll(entries, -1);
  SEE(send(pair.client, "x", 1, MSG_DONTWAIT));
}

CASE(poll, times_out) {
  pollfd entries[] = {{connected().server, POLLIN, 0}};
  const Stopwatch stopwatch;
  see_poll(entries, kBrief);
  SEE(stopwatch.ran_for(kBrief));
  SEE(poll(nullptr, 0, 1));
}

CASE(poll, ppoll_timeouts) {
  const Pair pair = connected();
  pollfd entry{pair.server, POLLIN, 0};
  timespec time{0, kBrief * 1000000L};
  const Stopwatch stopwatch;
  SEE(ppoll(&entry, 1, &time, nullptr));
  SEE(stopwatch.ran_for(kBrief));
  SEE(time.tv_nsec);
  time = {0, 1000000000};
  SEE(ppoll(&entry, 1, &time, nullptr));
  time = {-1, 0};
  SEE(ppoll(&entry, 1, &time, nullptr));
  time = {__LONG_MAX__, 0};
  const auto sender = once_blocked([&] { say(pair.client, "x"); });
  SEE(ppoll(&entry, 1, &time, nullptr));
}

CASE(poll, finds_one_among_many) {
  const Listener listener = listening();
  int clients[20];
  pollfd servers[20];
  for (int i = 0; i < 20; ++i) {
    const Pair pair = connected_to(listener);
    clients[i] = pair.client;
    servers[i] = {pair.server, POLLIN, 0};
  }
  for (const int i : {19, 0, 7}) {
    say(clients[i], "x");
    SEE(poll(servers, 20, -1));
    SEE(servers[i].revents);
    see_recv(servers[i].fd);
  }
}

CASE(select, mixed_descriptors) {
  const auto [client, server] = connected();
  const Listener listener = listening();
  const Pipe pipe;
  see_select({client, server, listener.fd, pipe.out, pipe.in});
  deliver(client, server, "x");
  say(pipe.in, "x");
  client_of(listener.address);
  await(listener.fd, POLLIN);
  see_select({client, server, listener.fd, pipe.out, pipe.in});
}

CASE(select, ended_connections) {
  const Pair closed = connected();
  const Pair reset = connected();
  const int refused = tcp_socket(SOCK_NONBLOCK);
  MUST(close(closed.client));
  abort_connection(reset.client);
  connect_to(refused, closed_port());
  for (const int fd : {closed.server, reset.server, refused}) await(fd, POLLIN);
  see_select({closed.server, reset.server, refused});
}

CASE(select, times_out_and_clears_its_arguments) {
  const int fd = connected().server;
  fd_set in = set_of({fd});
  timeval time{0, kBrief * 1000L};
  const Stopwatch stopwatch;
  SEE(select(fd + 1, &in, nullptr, nullptr, &time));
  SEE(stopwatch.ran_for(kBrief));
  SEE(FD_ISSET(fd, &in));
  SEE(time.tv_sec + time.tv_usec);
}

CASE(select, is_woken_and_says_what_time_is_left) {
  const Pair pair = connected();
  fd_set in = set_of({pair.server});
  timeval time{600, 0};
  const auto sender = once_blocked([&] { say(pair.client, "x"); });
  SEE(select(pair.server + 1, &in, nullptr, nullptr, &time));
  SEE(time.tv_sec > 0 && time.tv_sec < 600);
  timespec kept{600, 0};
  SEE(pselect(pair.server + 1, &in, nullptr, nullptr, &kept, nullptr));
  SEE(kept.tv_sec);
}

CASE(select, hang_up_is_no_exception) {
  const auto [client, server] = connected();
  abort_connection(client);
  await(server, POLLHUP);
  fd_set odd = set_of({server});
  timeval time{0, kBrief * 1000L};
  const Stopwatch stopwatch;
  SEE(select(server + 1, nullptr, nullptr, &odd, &time));
  SEE(stopwatch.ran_for(kBrief));
}

CASE(select, errors) {
  const auto [client, server] = connected();
  const int closed = MUST(dup(STDIN_FILENO));
  MUST(close(closed));
  fd_set out = set_of({client, closed});
  timeval time{};
  SEE(select(FD_SETSIZE, nullptr, &out, nullptr, &time));
  SEE(FD_ISSET(client, &out) && FD_ISSET(closed, &out));
  out = set_of({client});
  SEE(select(-1, nullptr, &out, nullptr, &time));
  time = {-1, 0};
  SEE(select(client + 1, nullptr, &out, nullptr, &time));
  time = {};
  SEE(select(client, nullptr, &out, nullptr, &time));
}

}  // namespace
}  // namespace weir::differential
