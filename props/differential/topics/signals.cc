// Calls that give up waiting: signal(7), SO_RCVTIMEO and SO_SNDTIMEO.
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <csetjmp>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

int watching(int fd) {
  const int epoll = MUST(epoll_create1(0));
  epoll_event event{EPOLLIN, {}};
  MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
  return epoll;
}

int select_readable(int fd, const sigset_t* mask) {
  fd_set set;
  FD_ZERO(&set);
  FD_SET(fd, &set);
  return mask != nullptr ? pselect(fd + 1, &set, nullptr, nullptr, nullptr, mask)
                         : select(fd + 1, &set, nullptr, nullptr, nullptr);
}

int unwritable_socket() {
  const int fd = connected().client;
  MUST(shutdown(fd, SHUT_WR));
  return fd;
}

CASE(signal, sigpipe_from_each_way_of_sending) {
  const int fd = unwritable_socket();
  count_signal(SIGPIPE);
  char byte = 'x';
  iovec piece{&byte, 1};
  const msghdr message{nullptr, 0, &piece, 1, nullptr, 0, 0};
  SEE(write(fd, &byte, 1));
  SEE(send(fd, &byte, 1, 0));
  SEE(writev(fd, &piece, 1));
  SEE(sendmsg(fd, &message, 0));
  SEE(signals_counted());
  SEE(send(fd, &byte, 1, MSG_NOSIGNAL));
  SEE(sendmsg(fd, &message, MSG_NOSIGNAL));
  SEE(signals_counted());
  SEE(sendfile(fd, pattern_file(9), nullptr, 9));
  SEE(signals_counted());
}

CASE(signal, sigpipe_kills_by_default) {
  see_exit(in_child([] {
    std::signal(SIGPIPE, SIG_DFL);
    SEE(write(unwritable_socket(), "x", 1));
  }));
}

CASE(signal, sigpipe_goes_to_the_sending_thread) {
  const int fd = unwritable_socket();
  count_signal(SIGPIPE);
  Thread([&] {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    SEE(write(fd, "x", 1));
    sigpending(&set);
    SEE(sigismember(&set, SIGPIPE));
  }).join();
  SEE(signals_counted());
}

CASE(signal, interrupts_recv) {
  const auto [client, server] = connected();
  {
    const Interruptions interruptions;
    char byte = 0;
    see_recv(server);
    SEE(read(server, &byte, 1));
  }
  see_exchange(client, server);
}

CASE(signal, restarts_recv) {
  const Pair pair = connected();
  const Interruptions interruptions(SA_RESTART);
  const auto sender = after_signals([&] { say(pair.client, "x"); });
  see_recv(pair.server);
}

CASE(signal, restart_is_decided_by_the_signal_that_came) {
  const Pair pair = connected();
  count_signal(SIGUSR1);
  {
    const Interruptions interruptions(SA_RESTART);
    const auto sender = after_signals([&] { say(pair.client, "x"); });
    see_recv(pair.server);
  }
  count_signal(SIGUSR1, SA_RESTART);
  const Interruptions interruptions;
  see_recv(pair.server);
}

CASE(signal, interrupts_accept) {
  const Listener listener = listening();
  {
    const Interruptions interruptions;
    SEE(accept_from(listener.fd));
  }
  const int client = client_of(listener.address);
  see_exchange(client, MUST(accept_from(listener.fd)));
}

CASE(signal, restarts_accept) {
  const Listener listener = listening();
  const Interruptions interruptions(SA_RESTART);
  const auto connector = after_signals([&] { client_of(listener.address); });
  SEE_OK(accept_from(listener.fd));
}

CASE(signal, interrupts_send) {
  const auto [client, server] = connected_narrowly();
  const std::size_t taken = fill(client);
  {
    const Interruptions interruptions;
    SEE(send(client, pattern(taken), 65536, 0));
  }
  SEE(receives_pattern(server, taken));
  see_exchange(client, server);
}

CASE(signal, send_that_has_begun_returns_its_count) {
  const auto [client, server] = connected_narrowly();
  std::size_t sent = 0;
  {
    const Interruptions interruptions(SA_RESTART);
    sent = static_cast<std::size_t>(MUST(send(client, pattern(), kLarge, 0)));
  }
  SEE(sent < kLarge);
  SEE(receives_pattern(server, sent));
  see_exchange(client, server);
}

CASE(signal, wait_all_that_has_begun_returns_its_bytes) {
  const auto [client, server] = connected();
  deliver(client, server, "abc");
  const Interruptions interruptions(SA_RESTART);
  see_recv(server, 9, MSG_WAITALL);
}

CASE(signal, never_restarts_a_call_with_a_timeout) {
  const int fd = connected().server;
  set_timeout(fd, SO_RCVTIMEO, 600000);
  const Interruptions interruptions(SA_RESTART);
  see_recv(fd);
}

CASE(signal, never_restarts_a_wait_for_readiness) {
  const int fd = connected().server;
  const int epoll = watching(fd);
  pollfd entry{fd, POLLIN, 0};
  epoll_event event{};
  const Interruptions interruptions(SA_RESTART);
  SEE(poll(&entry, 1, -1));
  SEE(select_readable(fd, nullptr));
  SEE(epoll_wait(epoll, &event, 1, -1));
}

CASE(signal, mask_is_swapped_atomically) {
  const auto [client, server] = connected();
  const int epoll = watching(server);
  pollfd entry{server, POLLIN, 0};
  epoll_event event{};
  sigset_t blocked;
  sigset_t open;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  count_signal(SIGUSR1);
  MUST(sigprocmask(SIG_BLOCK, &blocked, &open));

  raise(SIGUSR1);
  SEE(ppoll(&entry, 1, nullptr, &open));
  raise(SIGUSR1);
  SEE(select_readable(server, &open));
  raise(SIGUSR1);
  SEE(epoll_pwait(epoll, &event, 1, -1, &open));
  SEE(signals_counted());

  // A ready descriptor wins, and the signal stays pending.
  deliver(client, server, "x");
  raise(SIGUSR1);
  SEE(ppoll(&entry, 1, nullptr, &open));
  SEE(signals_counted());
}

CASE(signal, ignored_one_interrupts_nothing) {
  const Pair pair = connected();
  const pthread_t reader = pthread_self();
  const auto sender = once_blocked([&] {
    pthread_kill(reader, SIGCHLD);
    pthread_kill(reader, SIGPIPE);
    await_asleep(getpid());
    say(pair.client, "x");
  });
  see_recv(pair.server);
}

CASE(signal, blocked_one_stays_pending) {
  const auto [client, server] = connected();
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  MUST(sigprocmask(SIG_BLOCK, &set, nullptr));
  MUST(kill(getpid(), SIGTERM));
  see_exchange(client, server);
  SEE(sigwaitinfo(&set, nullptr));
}

CASE(signal, handler_sends_while_recv_waits) {
  static const Pair pair = connected();
  std::signal(SIGUSR1, [](int) { send(pair.server, "x", 1, 0); });
  const pthread_t reader = pthread_self();
  const auto peer = once_blocked([&] {
    pthread_kill(reader, SIGUSR1);
    see_recv(pair.client);
    say(pair.client, "y");
  });
  see_recv(pair.server);
}

CASE(signal, handler_jumps_out_of_recv) {
  static sigjmp_buf escape;
  static const Pair pair = connected();
  std::signal(SIGUSR1, [](int) { siglongjmp(escape, 1); });
  const auto alarm = once_blocked([reader = pthread_self()] { pthread_kill(reader, SIGUSR1); });
  if (sigsetjmp(escape, 1) == 0) see_recv(pair.server);
  see_exchange(pair.client, pair.server);
  MUST(close(pair.server));
  see_recv(pair.client);
}

CASE(signal, handler_jumps_out_of_poll) {
  static sigjmp_buf escape;
  static const Pair pair = connected();
  std::signal(SIGUSR1, [](int) { siglongjmp(escape, 1); });
  const auto alarm = once_blocked([poller = pthread_self()] { pthread_kill(poller, SIGUSR1); });
  if (sigsetjmp(escape, 1) == 0) await(pair.server, POLLIN);
  see_exchange(pair.client, pair.server);
  MUST(close(pair.server));
  see_recv(pair.client);
}

CASE(signal, sigio_announces_input) {
  const auto [client, server] = connected();
  count_signal(SIGIO, SA_RESTART);
  SEE(fcntl(server, F_SETOWN, getpid()));
  SEE(fcntl(server, F_SETFL, O_ASYNC));
  say(client, "x");
  await_that([] { return signals_counted() > 0; });
  see_recv(server);
}

CASE(timeout, recv) {
  const auto [client, server] = connected();
  set_timeout(server, SO_RCVTIMEO, kBrief);
  const Stopwatch stopwatch;
  see_recv(server);
  SEE(stopwatch.ran_for(kBrief));
  deliver(client, server, "abc");
  see_recv(server, 9, MSG_WAITALL);
}

CASE(timeout, zero_means_none) {
  const Pair pair = connected();
  set_timeout(pair.server, SO_RCVTIMEO, 1);
  set_timeout(pair.server, SO_RCVTIMEO, 0);
  const auto sender = once_blocked([&] { say(pair.client, "x"); });
  see_recv(pair.server);
}

CASE(timeout, send) {
  const auto [client, server] = connected_narrowly();
  set_timeout(client, SO_SNDTIMEO, kBrief);
  const auto sent = static_cast<std::size_t>(MUST(send(client, pattern(), kLarge, 0)));
  SEE(sent < kLarge);
  fill(client);
  const Stopwatch stopwatch;
  SEE(send(client, pattern(), 65536, 0));
  SEE(stopwatch.ran_for(kBrief));
  SEE(receives_pattern(server, sent));
}

CASE(timeout, accept_and_what_it_returns) {
  const Listener listener = listening();
  set_timeout(listener.fd, SO_RCVTIMEO, kBrief);
  const Stopwatch stopwatch;
  SEE(accept_from(listener.fd));
  SEE(stopwatch.ran_for(kBrief));
  client_of(listener.address);
  await(listener.fd, POLLIN);
  see_recv(MUST(accept_from(listener.fd)));
}

CASE(timeout, set_before_connect) {
  const Listener listener = listening();
  const int fd = tcp_socket();
  set_timeout(fd, SO_RCVTIMEO, kBrief);
  SEE(connect_to(fd, listener.address));
  warm_up(fd, MUST(accept_from(listener.fd)));
  see_recv(fd);
}

CASE(timeout, is_not_prolonged_by_traffic_the_other_way) {
  const Pair pair = connected_narrowly();
  const Thread sender([&] {
    while (send(pair.client, pattern(), 4096, 0) > 0) usleep(1000);
  });
  const Thread reader([&] {
    char bytes[4096];
    while (read(pair.server, bytes, sizeof bytes) > 0) continue;
  });
  pollfd entry{pair.client, POLLIN, 0};
  SEE(poll(&entry, 1, 100));
  set_timeout(pair.client, SO_RCVTIMEO, 100);
  see_recv(pair.client);
  MUST(shutdown(pair.client, SHUT_WR));
}

// Raises SIGALRM once, from 1 to 120 microseconds from now: while a wait spins, or goes to sleep.
void alarm_soon(int round) {
  const itimerval timer{{}, {0, 1 + round % 120}};
  MUST(setitimer(ITIMER_REAL, &timer, nullptr));
}

// A signal that comes before the call ends nothing. The first byte shows that the call has begun.
CASE(signal, ends_a_recv_that_is_about_to_sleep) {
  constexpr int kMissed = 5000;
  static char bytes[2];
  const auto [client, server] = connected();
  MUST(set_option(client, IPPROTO_TCP, TCP_NODELAY, 1));
  set_timeout(server, SO_RCVTIMEO, kMissed);
  std::signal(SIGALRM, [](int) {
    if (bytes[0] == 0) alarm_soon(119);
  });
  int ended = 0;
  for (; ended < 1000; ++ended) {
    bytes[0] = 0;
    say(client, "x");
    await(server, POLLIN);
    const Stopwatch stopwatch;
    alarm_soon(ended);
    while (recv(server, bytes, 2, MSG_WAITALL) == -1 && errno == EINTR) continue;
    if (stopwatch.ran_for(kMissed)) break;
  }
  SEE(ended);
}

// The signal is blocked outside the call, so it cannot come too early.
CASE(signal, ends_a_wait_for_readiness_that_is_about_to_sleep) {
  const auto [client, server] = connected();
  const int epoll = watching(server);
  sigset_t blocked;
  sigset_t open;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGALRM);
  count_signal(SIGALRM);
  MUST(sigprocmask(SIG_BLOCK, &blocked, &open));
  int ended = 0;
  for (; ended < 2000; ++ended) {
    pollfd entry{server, POLLIN, 0};
    epoll_event event{};
    const timespec missed{5, 0};
    alarm_soon(ended / 2);
    const int result = ended % 2 == 0 ? ppoll(&entry, 1, &missed, &open)
                                      : epoll_pwait(epoll, &event, 1, 5000, &open);
    if (result != -1 || errno != EINTR) break;
  }
  SEE(ended);
  see_exchange(client, server);
}

}  // namespace
}  // namespace weir::differential
