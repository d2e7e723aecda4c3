// Threads that share sockets.
#include <cstdlib>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

CASE(thread, reader_and_writer_on_one_socket) {
  const Pair pair = connected_narrowly();
  const Thread peer([&] { echo(pair.server); });
  const Thread writer([&] {
    send_pattern(pair.client, kLarge);
    shutdown(pair.client, SHUT_WR);
  });
  SEE(receives_pattern(pair.client, kLarge));
}

CASE(thread, each_waiter_wakes_for_its_own_condition) {
  const Pair pair = connected_narrowly();
  const std::size_t taken = fill(pair.client);
  Thread reader([&] { see_recv(pair.client); });
  Thread writer([&] { MUST(send(pair.client, pattern(taken), 65536, 0)); });
  reader.await_blocked();
  writer.await_blocked();
  say(pair.server, "x");
  reader.join();
  SEE(receives_pattern(pair.server, taken + 65536));
}

CASE(thread, two_readers_take_a_byte_each) {
  const Pair pair = connected();
  char bytes[2] = {};
  Thread one([&] { MUST(read(pair.server, &bytes[0], 1)); });
  Thread other([&] { MUST(read(pair.server, &bytes[1], 1)); });
  one.await_blocked();
  other.await_blocked();
  say(pair.client, "ab");
  one.join();
  other.join();
  SEE(bytes[0] + bytes[1]);
}

CASE(thread, all_pollers_wake) {
  const Pair pair = connected();
  const auto wait = [&] { await(pair.server, POLLIN); };
  {
    const Thread one(wait);
    const Thread other(wait);
    one.await_blocked();
    other.await_blocked();
    say(pair.client, "x");
  }
  see_recv(pair.server);
}

CASE(thread, small_sends_stay_whole) {
  const Pair pair = connected();
  const auto sender_of = [&](const char* word) {
    return [&pair, word] {
      for (int i = 0; i < 300; ++i) say(pair.client, word);
    };
  };
  const Thread one(sender_of("aaaaaaa"));
  const Thread other(sender_of("bbbbbbb"));
  int whole = 0;
  for (int i = 0; i < 600; ++i) {
    char word[7];
    MUST(recv(pair.server, word, sizeof word, MSG_WAITALL));
    if (std::memcmp(word, word + 1, sizeof word - 1) == 0) ++whole;
  }
  SEE(whole);
}

CASE(thread, shutdown_wakes_the_reader) {
  const int fd = connected().server;
  const auto stopper = once_blocked([&] { shutdown(fd, SHUT_RD); });
  see_recv(fd);
}

CASE(thread, shutdown_wakes_the_writer) {
  const int fd = connected_narrowly().client;
  fill(fd);
  const auto stopper = once_blocked([&] { shutdown(fd, SHUT_WR); });
  SEE(send(fd, pattern(), 65536, 0));
}

CASE(thread, close_leaves_a_blocked_reader_its_connection) {
  const Pair pair = connected();
  Thread reader([&] { see_recv(pair.server); });
  reader.await_blocked();
  MUST(close(pair.server));
  say(pair.client, "x");
  reader.join();
  see_recv(pair.client);
}

CASE(thread, cancelled_while_blocked) {
  const Pair pair = connected();
  const Listener listener = listening();
  Thread reader([&] { see_recv(pair.server); });
  Thread poller([&] { await(pair.server, POLLIN); });
  Thread acceptor([&] { accept_from(listener.fd); });
  reader.await_blocked();
  poller.await_blocked();
  acceptor.await_blocked();
  SEE(reader.cancel());
  SEE(poller.cancel());
  SEE(acceptor.cancel());
  see_exchange(pair.client, pair.server);
  MUST(close(pair.server));
  see_recv(pair.client);
}

CASE(thread, acceptors_share_a_listener) {
  const Listener listener = listening();
  const auto serve_one = [&] { echo(warm_accept_from(listener.fd)); };
  const Thread one(serve_one);
  const Thread other(serve_one);
  one.await_blocked();
  other.await_blocked();
  for (const int client : {warm_client_of(listener.address), warm_client_of(listener.address)}) {
    say(client, "x");
    see_recv(client);
    MUST(close(client));
  }
}

CASE(thread, churn_never_crosses_connections) {
  int intact = 0;
  const auto churn_from = [&](std::size_t offset) {
    return [&intact, offset] {
      const Listener listener = listening();
      for (std::size_t i = offset; i < offset + 8; ++i) {
        const auto [client, server] = connected_to(listener);
        MUST(write(client, pattern(i), 64));
        MUST(close(client));
        if (receives_pattern(server, 64, i)) __atomic_add_fetch(&intact, 1, __ATOMIC_RELAXED);
        MUST(close(server));
      }
    };
  };
  {
    const Thread one(churn_from(0));
    const Thread two(churn_from(100));
    const Thread three(churn_from(200));
  }
  SEE(intact);
}

CASE(thread, exit_while_another_is_blocked) {
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    const int fd = warm_client_of(listener.address);
    const Thread reader([&] { await(fd, POLLIN); });
    reader.await_blocked();
    say(fd, "bye");
    std::exit(0);
  });
  see_rest(warm_accept_from(listener.fd));
  see_exit(child);
}

CASE(thread, cancelled_in_the_middle_of_sending) {
  for (std::size_t i = 1; i <= 6; ++i) {
    const Pair pair = connected();
    Thread sender([&] {
      for (std::size_t sent = 0;;) {
        sent += static_cast<std::size_t>(MUST(send(pair.client, pattern(sent), i * 50'000, 0)));
      }
    });
    SEE(receives_pattern(pair.server, i * i * 10'000));
    if (i % 2 == 0) sender.await_blocked();
    SEE(sender.cancel());
    SEE(close(pair.client));
    ssize_t got = 0;
    while ((got = recv(pair.server, nullptr, kLarge, MSG_TRUNC)) > 0) continue;
    SEE(got);
  }
}

}  // namespace
}  // namespace weir::differential
