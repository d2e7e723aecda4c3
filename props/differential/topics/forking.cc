// Sockets that cross fork(2).
#include <grp.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <cstdlib>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

// Hands the server's end to a child, as a forking server does.
template <typename Serve>
pid_t serve_in_child(const Pair& pair, Serve serve) {
  const pid_t child = in_child([&] {
    MUST(close(pair.client));
    serve(pair.server);
  });
  MUST(close(pair.server));
  return child;
}

CASE(fork, child_ignores_the_connections) {
  const auto [client, server] = connected();
  deliver(client, server, "before");
  see_exit(in_child([] {}));
  see_exit(in_child([] { std::exit(0); }));
  see_recv(server);
  see_exchange(client, server);
  MUST(close(server));
  see_recv(client);
}

CASE(fork, child_closes_its_copies) {
  const Listener listener = listening();
  const Pair pair = connected();
  see_exit(in_child([&] {
    for (const int fd : {listener.fd, pair.client, pair.server}) SEE(close(fd));
  }));
  see_exchange(pair.client, pair.server);
  const int client = client_of(listener.address);
  see_exchange(client, MUST(accept_from(listener.fd)));
}

CASE(fork, killed_child_harms_nothing) {
  const auto [client, server] = connected();
  see_exit(in_child([] { raise(SIGKILL); }));
  see_exchange(client, server);
}

CASE(fork, in_the_middle_of_a_transfer) {
  const Pair pair = connected_narrowly();
  const Thread sender([&] { send_pattern(pair.client, kLarge); });
  for (std::size_t done = 0; done < kLarge; done += kLarge / 3) {
    see_exit(in_child([] {}));
    SEE(receives_pattern(pair.server, kLarge / 3, done));
  }
}

CASE(fork, idle_child_keeps_the_connection_open) {
  const Pair pair = connected();
  const Gate may_leave;
  const pid_t child = serve_in_child(pair, [&](int) { may_leave.pass(); });
  pollfd entry{pair.client, POLLIN, 0};
  SEE(poll(&entry, 1, 100));
  may_leave.open();
  see_recv(pair.client);
  see_exit(child);
}

CASE(fork, child_serves) {
  const Pair pair = connected();
  const pid_t child = serve_in_child(pair, echo);
  see_echo(pair.client);
  see_exit(child);
}

CASE(fork, child_serves_a_large_stream) {
  const Pair pair = connected();
  const pid_t child = serve_in_child(pair, echo);
  const Thread sender([&] {
    send_pattern(pair.client, kLarge);
    shutdown(pair.client, SHUT_WR);
  });
  SEE(receives_pattern(pair.client, kLarge));
  see_recv(pair.client);
  see_exit(child);
}

CASE(fork, child_reads_what_the_parent_left) {
  const Pair pair = connected();
  deliver(pair.client, pair.server, "parent child");
  see_recv(pair.server, 7);
  say(pair.server, "first ");
  const pid_t child = serve_in_child(pair, echo);
  MUST(shutdown(pair.client, SHUT_WR));
  see_rest(pair.client);
  see_exit(child);
}

CASE(fork, child_sees_a_tcp_socket) {
  const Pair pair = connected();
  const Address local = local_address(pair.server);
  const Address peer = peer_address(pair.server);
  MUST(set_option(pair.server, SOL_SOCKET, SO_KEEPALIVE, 1));
  set_nonblocking(pair.server);
  see_exit(serve_in_child(pair, [&](int fd) {
    see_recv(fd);
    see_readiness(fd);
    SEE(local_address(fd) == local);
    SEE(peer_address(fd) == peer);
    SEE_OPTION(fd, SOL_SOCKET, SO_DOMAIN);
    SEE_OPTION(fd, SOL_SOCKET, SO_KEEPALIVE);
    SEE(set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1));
    SEE_OPTION(fd, IPPROTO_TCP, TCP_NODELAY);
  }));
}

CASE(fork, child_sees_a_reset) {
  const Pair pair = connected();
  const pid_t child = serve_in_child(pair, [](int fd) {
    say(fd, "x");
    see_recv(fd);
    SEE(send(fd, "x", 1, 0));
  });
  await(pair.client, POLLIN);
  abort_connection(pair.client);
  see_exit(child);
}

CASE(fork, child_resets) {
  const Pair pair = connected();
  const Gate parent_has_closed;
  const pid_t child = serve_in_child(pair, [&](int fd) {
    parent_has_closed.pass();
    abort_connection(fd);
  });
  parent_has_closed.open();
  see_recv(pair.client);
  see_exit(child);
}

CASE(fork, shutdown_in_the_child_acts_for_both) {
  const Pair pair = connected();
  see_exit(in_child([&] { SEE(shutdown(pair.server, SHUT_WR)); }));
  see_recv(pair.client);
  SEE(send(pair.server, "x", 1, 0));
  say(pair.client, "y");
  see_recv(pair.server);
}

CASE(fork, parent_and_child_write_in_turn) {
  const Pair pair = connected();
  say(pair.server, "parent ");
  see_exit(in_child([&] { say(pair.server, "child "); }));
  say(pair.server, "parent");
  MUST(close(pair.server));
  see_rest(pair.client);
}

CASE(fork, parent_and_child_read_in_turn) {
  const Pair pair = connected();
  deliver(pair.client, pair.server, "abcdef");
  see_recv(pair.server, 2);
  see_exit(in_child([&] { see_recv(pair.server, 2); }));
  see_recv(pair.server, 2);
  see_exchange(pair.client, pair.server);
}

CASE(fork, parent_reads_while_the_child_writes) {
  const Pair pair = connected();
  const pid_t child = in_child([&] {
    send_pattern(pair.client, kLarge);
    MUST(shutdown(pair.client, SHUT_WR));
  });
  const Thread peer([&] { echo(pair.server); });
  SEE(receives_pattern(pair.client, kLarge));
  see_exit(child);
}

CASE(fork, grandchild_serves) {
  const Pair pair = connected();
  see_exit(serve_in_child(pair, [](int fd) { in_child([&] { echo(fd); }); }));
  see_echo(pair.client);
}

CASE(fork, child_waits_with_the_parents_epoll) {
  const Pair pair = connected();
  const int epoll = MUST(epoll_create1(0));
  epoll_event event{EPOLLIN, {}};
  MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.server, &event));
  const pid_t child = serve_in_child(pair, [&](int fd) {
    SEE(epoll_wait(epoll, &event, 1, -1));
    see_recv(fd);
  });
  say(pair.client, "x");
  see_exit(child);
}

CASE(fork, child_makes_connections_of_its_own) {
  const auto [client, server] = connected();
  see_exit(in_child([] {
    const Pair own = connected();
    see_exchange(own.client, own.server);
  }));
  see_exchange(client, server);
}

CASE(fork, child_connects_a_socket_made_by_the_parent) {
  const Listener listener = listening();
  const int fd = tcp_socket();
  const pid_t child = in_child([&] {
    MUST(connect_to(fd, listener.address));
    echo(fd);
  });
  MUST(close(fd));
  see_echo(MUST(accept_from(listener.fd)));
  see_exit(child);
}

CASE(fork, server_forks_for_each_client) {
  const Listener listener = listening();
  const pid_t server = in_child([&] {
    for (int i = 0; i < 3; ++i) {
      const int fd = MUST(accept_from(listener.fd));
      in_child([&] {
        MUST(close(listener.fd));
        echo(warm_server(fd));
      });
      MUST(close(fd));
    }
    while (wait(nullptr) != -1) continue;
  });
  MUST(close(listener.fd));
  for (int i = 0; i < 3; ++i) see_echo(warm_client_of(listener.address));
  see_exit(server);
}

CASE(fork, workers_share_a_listener) {
  const Listener listener = listening();
  const auto serve_one = [&] { echo(warm_accept_from(listener.fd)); };
  const pid_t workers[] = {in_child(serve_one), in_child(serve_one)};
  for (const int client : {warm_client_of(listener.address), warm_client_of(listener.address)}) {
    see_echo(client);
  }
  for (const pid_t worker : workers) see_exit(worker);
}

CASE(fork, workers_wait_with_epoll) {
  const Listener listener = listening();
  set_nonblocking(listener.fd);
  const auto work = [&] {
    const int epoll = MUST(epoll_create1(0));
    epoll_event event{EPOLLIN | EPOLLEXCLUSIVE, {}};
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, listener.fd, &event));
    while (MUST(epoll_wait(epoll, &event, 1, -1)) == 1) {
      const int fd = accept_from(listener.fd);
      if (fd == -1) continue;
      echo(warm_server(fd));
      MUST(close(fd));
    }
  };
  const pid_t workers[] = {in_child(work), in_child(work)};
  for (const pid_t worker : workers) {
    for (int i = 0; i < 2; ++i) see_echo(warm_client_of(listener.address));
    await_asleep(worker);
    MUST(kill(worker, SIGKILL));
    see_exit(worker);
  }
}

CASE(fork, child_accepts_a_connection_that_was_waiting) {
  const Listener listener = listening();
  const int client = client_of(listener.address);
  await(listener.fd, POLLIN);
  const pid_t child = in_child([&] {
    MUST(close(client));
    echo(MUST(accept_from(listener.fd)));
  });
  see_echo(client);
  see_exit(child);
}

// For any user but root, the change fails.
CASE(fork, server_drops_root_after_accept) {
  const Listener listener = listening();
  const pid_t server = in_child([&] {
    const int fd = warm_accept_from(listener.fd);
    await(fd, POLLIN);
    SEE(setgroups(0, nullptr));
    SEE(setgid(kNobody));
    SEE(setuid(kNobody));
    SEE(getuid() == kNobody);
    echo(fd);
    std::exit(7);
  });
  const int client = warm_client_of(listener.address);
  see_echo(client);
  see_exit(server);
}

CASE(fork, listener_survives_daemonising) {
  const Pipe news;
  Address address;
  see_exit(in_child([&] {
    const Listener listener = listening();
    MUST(write(news.in, &listener.address, sizeof address));
    MUST(daemon(1, 1));
    alarm(60);  // It has left the process group that the runner can stop.
    say(news.in, "x");
    echo(warm_accept_from(listener.fd));
  }));
  MUST(read(news.out, &address, sizeof address));
  await(news.out, POLLIN);
  see_echo(warm_client_of(address));
}

CASE(fork, listener_closes_with_its_last_copy) {
  const Listener listener = listening();
  const Gate may_leave;
  const pid_t child = in_child([&] { may_leave.pass(); });
  MUST(close(listener.fd));
  const int client = client_of(listener.address);
  may_leave.open();
  see_exit(child);
  see_recv(client);
  SEE(connect_to(tcp_socket(), listener.address));
}

CASE(fork, child_writes_long_after_the_parent_has_gone) {
  const Listener listener = listening();
  const Gate parent_has_gone;
  const pid_t parent = in_child([&] {
    const int fd = warm_client_of(listener.address);
    say(fd, "parent ");
    in_child([&] {
      parent_has_gone.pass();
      sleep(3);
      say(fd, "child");
    });
    std::exit(0);
  });
  const int server = warm_accept_from(listener.fd);
  see_exit(parent);
  parent_has_gone.open();
  see_rest(server);
}

CASE(fork, child_reads_what_a_parent_that_has_gone_left) {
  const Listener listener = listening();
  const Gate parent_has_gone;
  const pid_t parent = in_child([&] {
    const int fd = warm_client_of(listener.address);
    await_bytes(fd, 7);
    in_child([&] {
      parent_has_gone.pass();
      echo(fd);
    });
    std::exit(0);
  });
  const int server = warm_accept_from(listener.fd);
  say(server, "unread ");
  see_exit(parent);
  say(server, "later");
  MUST(shutdown(server, SHUT_WR));
  parent_has_gone.open();
  see_rest(server);
}

CASE(fork, recycled_workers_lose_no_client) {
  constexpr int kClients = 6;
  constexpr int kEach = 5;
  const Listener listener = listening();
  const auto recycle = [&] {
    for (int i = 0; i < kClients / 2; ++i) {
      const pid_t worker = in_child([&] {
        for (int served = 0; served < kEach; ++served) {
          const int fd = warm_accept_from(listener.fd);
          echo(fd);
          MUST(close(fd));
        }
        std::exit(0);
      });
      MUST(waitpid(worker, nullptr, 0));
    }
  };
  const auto visit = [&] {
    for (int i = 0; i < kEach; ++i) {
      const int fd = warm_client_of(listener.address);
      send_pattern(fd, 1000);
      if (!receives_pattern(fd, 1000)) _exit(1);
      MUST(close(fd));
    }
  };
  pid_t children[2 + kClients];
  for (int i = 0; i < 2 + kClients; ++i) children[i] = i < 2 ? in_child(recycle) : in_child(visit);
  for (const pid_t child : children) see_exit(child);
}

CASE(fork, killed_worker_harms_no_other_client) {
  const Listener listener = listening();
  const auto work = [&] {
    for (int i = 0; i < 2; ++i) echo(warm_accept_from(listener.fd));
  };
  const auto served_client = [&] {
    const int fd = warm_client_of(listener.address);
    say(fd, "x");
    see_recv(fd);
    return fd;
  };
  const pid_t doomed = in_child(work);
  served_client();
  const pid_t survivor = in_child(work);
  const int served = served_client();
  const int waiting = client_of(listener.address);
  MUST(kill(doomed, SIGKILL));
  see_exit(doomed);
  say(served, "echo");
  see_recv(served, 4, MSG_WAITALL);
  MUST(shutdown(served, SHUT_WR));
  say(warm_client(waiting), "echo");
  see_recv(waiting, 4, MSG_WAITALL);
  MUST(shutdown(waiting, SHUT_WR));
  see_exit(survivor);
}

CASE(fork, handlers_use_and_close_sockets) {
  static const Pair kept = connected();
  static const Pair closed = connected();
  pthread_atfork([] { say(kept.client, "prepare "); }, [] { say(kept.client, "parent"); },
                 [] { SEE(close(closed.server)); });
  const Gate has_started;
  const Gate may_leave;
  const pid_t child = in_child([&] {
    has_started.open();
    may_leave.pass();
  });
  has_started.pass();
  MUST(close(closed.server));
  see_recv(closed.client);
  see_recv(kept.server, 14, MSG_WAITALL);
  may_leave.open();
  see_exit(child);
}

// A child may get a socket of which its parent's accept has yet to return.
CASE(fork, while_another_thread_accepts) {
  constexpr int kClients = 40;
  const Listener listener = listening();
  const Pair busy = connected();
  const pid_t clients = in_child([&] {
    for (int i = 0; i < kClients; ++i) {
      const int fd = client_of(listener.address);
      send_pattern(fd, 1000);
      MUST(shutdown(fd, SHUT_WR));
      char byte = 0;
      if (!receives_pattern(fd, 1000) || read(fd, &byte, 1) != 0) _exit(1);
    }
  });
  bool is_done = false;
  const Thread acceptor([&] {
    for (int i = 0; i < kClients; ++i) {
      const int fd = MUST(accept_from(listener.fd));
      echo(fd);
      MUST(close(fd));
    }
    __atomic_store_n(&is_done, true, __ATOMIC_RELEASE);
  });
  int failures = 0;
  while (!__atomic_load_n(&is_done, __ATOMIC_ACQUIRE)) {
    int status = 0;
    MUST(waitpid(in_child([] {
                   for (int fd = 3; fd < 20; ++fd) close(fd);
                   tcp_socket();
                 }),
                 &status, 0));
    if (status != 0) ++failures;
  }
  SEE(failures);
  see_exit(clients);
  see_exchange(busy.client, busy.server);
}

// `start` runs a function in a new process, and calls no fork handlers.
void see_child_without_handlers(pid_t (*start)(int (*body)(void*))) {
  static const Pair pair = connected();
  deliver(pair.client, pair.server, "abcdef");
  see_exit(MUST(start([](void*) -> int {
    close(pair.client);
    _exit(0);
  })));
  see_recv(pair.server, 2);
  see_exit(MUST(start([](void*) -> int {
    see_recv(pair.server, 2);
    say(pair.server, "child");
    _exit(0);
  })));
  see_recv(pair.server, 2);
  see_recv(pair.client, 5, MSG_WAITALL);
  see_exchange(pair.client, pair.server);
}

CASE(fork, by_underscore_fork) {
  see_child_without_handlers([](int (*body)(void*)) {
    const pid_t child = _Fork();
    return child == 0 ? body(nullptr) : child;
  });
}

CASE(fork, by_clone) {
  see_child_without_handlers([](int (*body)(void*)) {
    alignas(16) static char stack[1 << 18];
    return clone(body, stack + sizeof stack, SIGCHLD, nullptr);
  });
}

CASE(fork, by_raw_syscall) {
  see_child_without_handlers([](int (*body)(void*)) {
    const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    return child == 0 ? body(nullptr) : child;
  });
}

}  // namespace
}  // namespace weir::differential
