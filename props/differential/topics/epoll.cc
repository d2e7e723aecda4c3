// epoll(7), with its questions and answers.
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <chrono>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

// An epoll instance whose entries are known by a letter.
struct Epoll {
  int control(int operation, int target, unsigned events, char letter = 'a') const {
    epoll_event event{events, {.u64 = static_cast<uint64_t>(letter)}};
    return epoll_ctl(fd, operation, target, &event);
  }

  void add(int target, unsigned events, char letter = 'a') const {
    MUST(control(EPOLL_CTL_ADD, target, events, letter));
  }

  // Records the events in the order of their letters.
  void see_wait(int timeout) const {
    epoll_event events[16];
    const long count = see("epoll_wait", epoll_wait(fd, events, 16, timeout));
    for (char name[] = "  a"; name[2] <= 'z'; ++name[2]) {
      for (long i = 0; i < count; ++i) {
        if (static_cast<char>(events[i].data.u64) == name[2]) see_events(name, events[i].events);
      }
    }
  }

  int fd = MUST(epoll_create1(0));
};

constexpr unsigned kAll = EPOLLIN | EPOLLOUT | EPOLLRDHUP;

CASE(epoll, level_repeats_until_drained) {
  const auto [client, server] = connected();
  const Epoll epoll;
  epoll.add(server, EPOLLIN);
  epoll.see_wait(0);
  deliver(client, server, "ab");
  epoll.see_wait(0);
  see_recv(server, 1);
  epoll.see_wait(0);
  see_recv(server, 1);
  const Stopwatch stopwatch;
  epoll.see_wait(kBrief);
  SEE(stopwatch.ran_for(kBrief));
}

CASE(epoll, edge_fires_for_each_arrival) {
  const auto [client, server] = connected();
  const Epoll epoll;
  epoll.add(server, EPOLLIN | EPOLLET);
  say(client, "a");
  epoll.see_wait(-1);
  epoll.see_wait(kBrief);
  say(client, "b");
  epoll.see_wait(-1);
  see_recv(server, 1);
  epoll.see_wait(kBrief);
}

CASE(epoll, edge_is_dropped_if_read_first) {
  const auto [client, server] = connected();
  const Epoll epoll;
  epoll.add(server, EPOLLIN | EPOLLET);
  say(client, "a");
  see_recv(server);
  epoll.see_wait(0);
}

CASE(epoll, edge_fires_on_add_and_modify) {
  const auto [client, server] = connected();
  deliver(client, server, "x");
  const Epoll epoll;
  epoll.add(server, kAll | EPOLLET);
  epoll.see_wait(0);
  epoll.see_wait(0);
  SEE(epoll.control(EPOLL_CTL_MOD, server, kAll | EPOLLET, 'b'));
  epoll.see_wait(0);
}

CASE(epoll, edge_for_output_follows_only_a_full_buffer) {
  const auto [client, server] = connected_narrowly();
  const Epoll epoll;
  epoll.add(client, EPOLLOUT | EPOLLET);
  epoll.see_wait(0);
  say(client, "x");
  see_recv(server);
  epoll.see_wait(kBrief);
  const std::size_t taken = fill(client);
  epoll.see_wait(0);
  SEE(receives_pattern(server, taken));
  epoll.see_wait(-1);
}

CASE(epoll, edge_for_the_end_of_the_stream) {
  const auto [client, server] = connected();
  const Epoll epoll;
  epoll.add(server, EPOLLIN | EPOLLRDHUP | EPOLLET);
  say(client, "x");
  epoll.see_wait(-1);
  MUST(shutdown(client, SHUT_WR));
  epoll.see_wait(-1);
  epoll.see_wait(0);
  MUST(shutdown(server, SHUT_WR));
  epoll.see_wait(-1);
}

CASE(epoll, edge_for_each_new_connection) {
  const Listener listener = listening();
  const Epoll epoll;
  epoll.add(listener.fd, kAll | EPOLLET);
  for (int i = 0; i < 2; ++i) {
    client_of(listener.address);
    epoll.see_wait(-1);
    epoll.see_wait(0);
  }
}

CASE(epoll, edges_drive_a_large_transfer) {
  const auto [client, server] = connected_narrowly();
  const Epoll epoll;
  epoll.add(client, EPOLLOUT | EPOLLET);
  epoll.add(server, EPOLLIN | EPOLLET);
  static char bytes[kLarge + 1];
  std::size_t sent = 0;
  std::size_t received = 0;
  while (received < kLarge) {
    epoll_event event{};
    MUST(epoll_wait(epoll.fd, &event, 1, -1));
    const bool sends = event.events == EPOLLOUT;
    std::size_t& done = sends ? sent : received;
    for (ssize_t step = 1; step > 0 && done < kLarge;) {
      step = sends ? send(client, pattern(sent), kLarge - sent, MSG_DONTWAIT)
                   : recv(server, bytes + received, sizeof bytes - received, MSG_DONTWAIT);
      if (step > 0) done += static_cast<std::size_t>(step);
    }
  }
  SEE(std::memcmp(bytes, pattern(), kLarge) == 0);
}

CASE(epoll, one_shot_is_silent_until_rearmed) {
  const auto [client, server] = connected();
  const Epoll epoll;
  epoll.add(server, EPOLLIN | EPOLLONESHOT);
  say(client, "x");
  epoll.see_wait(-1);
  epoll.see_wait(0);
  abort_connection(client);
  await(server, POLLHUP);
  epoll.see_wait(0);
  SEE(epoll.control(EPOLL_CTL_ADD, server, EPOLLIN));
  SEE(epoll.control(EPOLL_CTL_MOD, server, EPOLLIN | EPOLLONESHOT));
  epoll.see_wait(0);
  epoll.see_wait(0);
}

CASE(epoll, hang_up_needs_no_asking) {
  const auto [client, server] = connected();
  const Epoll epoll;
  epoll.add(server, 0);
  MUST(close(client));
  await(server, POLLRDHUP);
  epoll.see_wait(0);
  say(server, "x");
  await(server, POLLHUP);
  epoll.see_wait(0);
  see_pending_error(server);
  epoll.see_wait(0);
}

CASE(epoll, control_errors) {
  const int fd = connected().server;
  const Epoll epoll;
  epoll_event event{EPOLLIN, {}};
  SEE(epoll.control(EPOLL_CTL_MOD, fd, EPOLLIN));
  SEE(epoll.control(EPOLL_CTL_DEL, fd, 0));
  SEE(epoll_ctl(epoll.fd, EPOLL_CTL_ADD, fd, nullptr));
  SEE(epoll.control(EPOLL_CTL_ADD, fd, EPOLLIN));
  SEE(epoll.control(EPOLL_CTL_ADD, fd, EPOLLIN));
  SEE(epoll.control(99, fd, EPOLLIN));
  SEE(epoll.control(EPOLL_CTL_ADD, epoll.fd, EPOLLIN));
  SEE(epoll.control(EPOLL_CTL_ADD, 999, EPOLLIN));
  SEE(epoll.control(EPOLL_CTL_ADD, pattern_file(1), EPOLLIN));
  SEE(epoll_ctl(999, EPOLL_CTL_ADD, fd, &event));
  SEE(epoll_ctl(Pipe().out, EPOLL_CTL_ADD, fd, &event));
  SEE(epoll_wait(fd, &event, 1, 0));
  int none = 0;
  SEE(epoll_wait(epoll.fd, &event, none, 0));
  SEE(epoll_ctl(epoll.fd, EPOLL_CTL_DEL, fd, nullptr));
  SEE(epoll_ctl(epoll.fd, EPOLL_CTL_DEL, fd, nullptr));
}

CASE(epoll, exclusive) {
  const Listener listener = listening();
  const Epoll epoll;
  SEE(epoll.control(EPOLL_CTL_ADD, listener.fd, EPOLLIN | EPOLLEXCLUSIVE | EPOLLONESHOT));
  SEE(epoll.control(EPOLL_CTL_ADD, listener.fd, EPOLLIN | EPOLLEXCLUSIVE));
  SEE(epoll.control(EPOLL_CTL_MOD, listener.fd, EPOLLIN));
  client_of(listener.address);
  epoll.see_wait(-1);
}

CASE(epoll, mixed_descriptors) {
  const Pair pair = connected();
  const Pipe pipe;
  const Epoll epoll{MUST(epoll_create(1))};
  epoll.add(pair.server, EPOLLIN, 's');
  epoll.add(pipe.out, EPOLLIN, 'p');
  {
    const auto writer = once_blocked([&] { say(pipe.in, "x"); });
    epoll.see_wait(-1);
  }
  epoll.add(MUST(eventfd(1, 0)), EPOLLIN | EPOLLET, 'e');
  deliver(pair.client, pair.server, "x");
  epoll.see_wait(-1);
  epoll.see_wait(-1);
}

CASE(epoll, small_array_starves_nobody) {
  const auto [client, server] = connected();
  const Epoll epoll;
  epoll.add(client, EPOLLOUT, 0);
  epoll.add(server, EPOLLOUT, 1);
  epoll.add(Pipe().in, EPOLLOUT, 2);
  unsigned seen = 0;
  for (int i = 0; i < 6; ++i) {
    epoll_event event{};
    MUST(epoll_wait(epoll.fd, &event, 1, -1));
    seen |= 1U << event.data.u64;
  }
  SEE(seen);
}

CASE(epoll, keeps_all_64_bits_of_data) {
  const Epoll epoll;
  epoll_event event{EPOLLOUT, {.u64 = 0xfedcba9876543210}};
  MUST(epoll_ctl(epoll.fd, EPOLL_CTL_ADD, connected().client, &event));
  event = {};
  const timespec time{600, 0};
  SEE(epoll_pwait2(epoll.fd, &event, 1, &time, nullptr));
  SEE(event.data.u64);
}

CASE(epoll, added_before_connect) {
  const Listener listener = listening();
  const int client = tcp_socket(SOCK_NONBLOCK);
  const Epoll epoll;
  epoll.add(client, kAll | EPOLLET);
  epoll.see_wait(0);
  SEE(connect_to(client, listener.address));
  epoll.see_wait(-1);
  const int server = MUST(accept_from(listener.fd));
  warm_up(client, server);
  say(server, "x");
  await(client, POLLIN);
  epoll.see_wait(-1);
}

CASE(epoll, added_before_listen) {
  const int listener = tcp_socket();
  const Epoll epoll;
  epoll.add(listener, EPOLLIN);
  MUST(bind_to(listener, ipv4_host()));
  MUST(listen(listener, 1));
  epoll.see_wait(0);
  client_of(local_address(listener));
  epoll.see_wait(-1);
}

CASE(epoll, refused_connect) {
  const int fd = tcp_socket(SOCK_NONBLOCK);
  SEE(connect_to(fd, closed_port()));
  const Epoll epoll;
  epoll.add(fd, kAll | EPOLLET);
  epoll.see_wait(-1);
  see_pending_error(fd);
  SEE(epoll.control(EPOLL_CTL_DEL, fd, 0));
}

CASE(epoll, close_removes_the_entry) {
  const int lower = MUST(dup(STDERR_FILENO));  // Weir's log takes the lowest free number.
  const auto [client, server] = connected();
  const Epoll epoll;
  MUST(close(lower));
  epoll.add(server, EPOLLOUT);
  MUST(close(server));
  epoll.see_wait(0);
  see_recv(client);
  MUST(dup2(client, server));
  SEE(epoll.control(EPOLL_CTL_MOD, server, EPOLLOUT));
  SEE(epoll.control(EPOLL_CTL_ADD, server, EPOLLOUT, 'b'));
  epoll.see_wait(0);
}

CASE(epoll, entry_lives_while_a_duplicate_does) {
  const auto [client, server] = connected();
  const int copy = MUST(dup(server));
  const Epoll epoll;
  epoll.add(server, EPOLLIN, 'a');
  epoll.add(copy, EPOLLIN, 'b');
  MUST(close(server));
  deliver(client, copy, "x");
  epoll.see_wait(0);
  MUST(close(copy));
  epoll.see_wait(0);
}

CASE(epoll, two_instances_both_hear) {
  const auto [client, server] = connected();
  const Epoll one;
  const Epoll other;
  one.add(server, EPOLLIN | EPOLLET);
  other.add(server, EPOLLIN | EPOLLET);
  say(client, "x");
  one.see_wait(-1);
  other.see_wait(-1);
}

CASE(epoll, duplicate_of_the_instance) {
  const auto [client, server] = connected();
  const Epoll original;
  const Epoll copy{MUST(dup(original.fd))};
  original.add(server, EPOLLIN);
  MUST(close(original.fd));
  say(client, "x");
  copy.see_wait(-1);
}

CASE(epoll, nested_in_epoll) {
  const Pair pair = connected();
  const Epoll outer;
  const Epoll inner;
  outer.add(inner.fd, EPOLLIN, 'i');
  inner.add(pair.server, EPOLLIN, 's');
  outer.see_wait(0);
  const auto sender = once_blocked([&] { say(pair.client, "x"); });
  outer.see_wait(-1);
  inner.see_wait(0);
  see_recv(pair.server);
  outer.see_wait(0);
  SEE(inner.control(EPOLL_CTL_ADD, outer.fd, EPOLLIN));
}

CASE(epoll, nested_in_poll_and_select) {
  const Pair pair = connected();
  const Epoll epoll;
  epoll.add(pair.server, EPOLLIN);
  see_readiness(epoll.fd);
  const auto sender = once_blocked([&] { say(pair.client, "x"); });
  fd_set in;
  FD_ZERO(&in);
  FD_SET(epoll.fd, &in);
  SEE(select(epoll.fd + 1, &in, nullptr, nullptr, nullptr));
  see_readiness(epoll.fd);
  see_recv(pair.server);
  see_readiness(epoll.fd);
}

CASE(epoll, another_thread_adds_during_the_wait) {
  const int fd = connected().client;
  const Epoll epoll;
  {
    const auto adder = once_blocked([&] { epoll.add(fd, EPOLLOUT | EPOLLONESHOT); });
    epoll.see_wait(-1);
  }
  const auto changer = once_blocked([&] { epoll.control(EPOLL_CTL_MOD, fd, EPOLLOUT, 'b'); });
  epoll.see_wait(-1);
}

CASE(epoll, one_shot_wakes_one_of_two_threads) {
  const Pair pair = connected();
  const Pipe release;
  const Epoll epoll;
  epoll.add(pair.server, EPOLLIN | EPOLLONESHOT, 1);
  epoll.add(release.out, EPOLLIN, 0);
  uint64_t woken_by_the_socket = 0;
  const auto wait = [&] {
    epoll_event event{};
    MUST(epoll_wait(epoll.fd, &event, 1, -1));
    __atomic_add_fetch(&woken_by_the_socket, event.data.u64, __ATOMIC_RELAXED);
    say(release.in, "x");
  };
  {
    const Thread one(wait);
    const Thread other(wait);
    one.await_blocked();
    other.await_blocked();
    say(pair.client, "x");
  }
  SEE(woken_by_the_socket);
}

// As older versions of libuv do.
CASE(epoll, through_syscall) {
  const Pair pair = connected();
  const long epoll = MUST(syscall(SYS_epoll_create1, 0));
  epoll_event event{EPOLLIN, {.u64 = 7}};
  SEE(syscall(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, pair.server, &event));
  const auto sender = once_blocked([&] { say(pair.client, "x"); });
  event = {};
  SEE(syscall(SYS_epoll_pwait, epoll, &event, 1, -1, nullptr, 8));
  SEE(event.data.u64);
  see_recv(pair.server);
  SEE(syscall(SYS_epoll_pwait, epoll, &event, 1, 0, nullptr, 8));
}

// The shortest of many waits is the one that nothing delayed.
CASE(epoll, time_out_is_not_rounded_to_milliseconds) {
  const auto [client, server] = connected();
  const Epoll epoll;
  epoll.add(server, EPOLLIN);
  const auto shorten = [&](std::chrono::nanoseconds& shortest, long nanoseconds) {
    const timespec time{0, nanoseconds};
    epoll_event event{};
    const auto start = std::chrono::steady_clock::now();
    MUST(epoll_pwait2(epoll.fd, &event, 1, &time, nullptr));
    const auto took = std::chrono::steady_clock::now() - start;
    if (took < shortest) shortest = took;
  };
  auto brief = std::chrono::nanoseconds::max();
  auto whole = brief;
  const auto is_shorter = [&] { return (whole - brief).count() > 350'000; };
  for (int i = 0; i < 50 || (i < 2000 && !is_shorter()); ++i) {
    shorten(brief, 300'000);
    shorten(whole, 1'000'000);
  }
  SEE(brief.count() >= 300'000);
  SEE(is_shorter());
  see_exchange(client, server);
}

CASE(epoll, nested_set_still_wakes_after_a_fork) {
  const Pair pair = connected();
  const Epoll outer;
  const Epoll inner;
  outer.add(inner.fd, EPOLLIN, 'i');
  inner.add(pair.server, EPOLLIN, 's');
  const auto see_woken = [&] {
    outer.see_wait(-1);
    inner.see_wait(0);
    see_recv(pair.server);
  };
  see_exit(in_child([] {}));
  {
    const auto sender = once_blocked([&] { say(pair.client, "x"); });
    see_woken();
  }
  const pid_t child = in_child(see_woken);
  await_asleep(child);
  say(pair.client, "y");
  see_exit(child);
}

CASE(epoll, cancelled_waiters_leave_the_set_working) {
  const Pair pair = connected();
  const Epoll epoll;
  epoll.add(pair.server, EPOLLIN);
  for (int i = 0; i < 3; ++i) {
    Thread waiter([&] { epoll.see_wait(-1); });
    waiter.await_blocked();
    SEE(waiter.cancel());
  }
  {
    const auto sender = once_blocked([&] { say(pair.client, "x"); });
    epoll.see_wait(-1);
  }
  MUST(close(epoll.fd));
  see_recv(pair.server);
  MUST(close(pair.server));
  see_recv(pair.client);
}

CASE(epoll, two_threads_never_get_an_entry_twice_in_one_result) {
  const Epoll epoll;
  for (char letter = 0; letter < 4; ++letter) {
    const auto [client, server] = connected();
    deliver(client, server, "x");
    epoll.add(server, EPOLLIN, letter);
  }
  int repeats = 0;
  const auto wait = [&] {
    for (int i = 0; i < 5000; ++i) {
      epoll_event events[16];
      unsigned seen = 0;
      for (int count = MUST(epoll_wait(epoll.fd, events, 16, -1)); count-- > 0;) {
        const unsigned bit = 1U << events[count].data.u64;
        if ((seen & bit) != 0) __atomic_add_fetch(&repeats, 1, __ATOMIC_RELAXED);
        seen |= bit;
      }
    }
  };
  {
    const Thread one(wait);
    const Thread other(wait);
  }
  SEE(repeats);
}

}  // namespace
}  // namespace weir::differential
