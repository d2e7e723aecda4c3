// The socket layer and the verbs backend under real threads. Run it with --config=tsan too.
#include <gtest/gtest.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "props/pattern/pattern.h"
#include "props/stand_in/expect_carried.h"
#include "props/stand_in/quirks.h"
#include "props/stand_in/threads.h"
#include "weir/verbs.h"

namespace weir::stand_in {
namespace {

using namespace std::chrono_literals;
using props::pattern;

// Small and odd, so that every ring wraps and every wait happens often.
constexpr Options kTight{.send_buffer_bytes = 4099,
                         .receive_buffer_bytes = 5003,
                         .send_queue_size = 16,
                         .receive_queue_size = 16};

void send_in_pieces(Socket& socket, ConstBytes data) {
  for (std::size_t i = 0; !data.empty(); ++i) {
    const std::size_t length = std::min(piece_length(i), data.size());
    data = data.subspan(socket.send(data.first(length)).value());
  }
}

std::vector<std::byte> receive_all(Socket& socket) {
  std::vector<std::byte> all;
  std::array<std::byte, 1500> buffer{};
  while (const std::size_t bytes = socket.receive(buffer).value()) {
    all.insert(all.end(), buffer.begin(), buffer.begin() + static_cast<std::ptrdiff_t>(bytes));
  }
  return all;
}

class Threads : public testing::TestWithParam<Options> {
 protected:
  Socket connect() {
    Socket socket = stack_.connect(listener_.local_address(), GetParam()).value();
    EXPECT_GT(regions_with(IBV_ACCESS_REMOTE_WRITE), 0) << "it is not on the stand-in";
    return socket;
  }

  Stack& stack_ = verbs_stack();
  Listener listener_ = stack_.listen(any_port(), GetParam()).value();
};

INSTANTIATE_TEST_SUITE_P(Sizes, Threads, testing::Values(Options{}, kTight),
                         [](const auto& sizes) { return sizes.index == 0 ? "Default" : "Tight"; });

TEST_P(Threads, OneSendsAndOneReceivesAtEachEnd) {
  const ExpectCarried carried;
  std::array<Socket, 2> ends{connect(), listener_.accept().value()};
  const std::array sent{pattern(1'000'003, 1), pattern(1'000'003, 2)};
  in_parallel(4, [&](unsigned i) {
    Socket& socket = ends[i % 2];
    if (i >= 2) {
      EXPECT_TRUE(receive_all(socket) == sent[1 - i % 2]);
      return;
    }
    send_in_pieces(socket, sent[i]);
    EXPECT_TRUE(socket.shutdown(Shutdown::kSend));
  });
}

TEST_P(Threads, ManyShareEachEndAndNoByteIsLostOrRepeated) {
  constexpr unsigned kEach = 3;
  constexpr std::size_t kBytes = 200'000;
  Socket client = connect();
  Socket server = listener_.accept().value();
  std::atomic<unsigned> senders = kEach;
  std::array<std::atomic<std::ptrdiff_t>, kEach> counts{};
  in_parallel(2 * kEach, [&](unsigned i) {
    if (i < kEach) {
      send_in_pieces(client, std::vector(kBytes, static_cast<std::byte>(i)));
      if (--senders == 0) client.shutdown(Shutdown::kSend).value();
      return;
    }
    const std::vector<std::byte> share = receive_all(server);
    for (unsigned n = 0; n < kEach; ++n) {
      counts[n] += std::ranges::count(share, static_cast<std::byte>(n));
    }
  });
  for (const auto& count : counts) EXPECT_EQ(count, kBytes);
  EXPECT_EQ(server.statistics().bytes_received, kEach * kBytes);
}

TEST_P(Threads, OthersInspectASocketThatIsBusy) {
  Socket client = connect();
  Socket server = listener_.accept().value();
  const std::vector<std::byte> sent = pattern(500'000);
  const std::jthread inspector([&](const std::stop_token& stop) {
    for (std::uint64_t seen = 0; !stop.stop_requested(); std::this_thread::sleep_for(50us)) {
      EXPECT_TRUE(client.status());
      EXPECT_EQ(client.peer_address(), server.local_address());
      client.set_send_timeout(1h);
      const std::uint64_t now = server.statistics().bytes_received;
      EXPECT_GE(now, std::exchange(seen, now));
    }
  });
  const std::jthread sender([&] {
    send_in_pieces(client, sent);
    EXPECT_TRUE(client.drain());
    EXPECT_TRUE(client.shutdown(Shutdown::kSend));
  });
  EXPECT_TRUE(receive_all(server) == sent);
}

TEST_P(Threads, ConnectionsComeAndGoAndCloseDelivers) {
  constexpr unsigned kEach = 3;
  const std::vector<std::byte> sent = pattern(4000);
  in_parallel(2 * kEach, [&](unsigned i) {
    for (int round = 0; round < 60; ++round) {
      if (i < kEach) {
        Socket client = connect();
        send_in_pieces(client, sent);
      } else {
        Socket server = listener_.accept().value();
        EXPECT_TRUE(receive_all(server) == sent);
      }
    }
  });
}

TEST_P(Threads, AnAbortEndsThePeersSendAndReceive) {
  const std::vector<std::byte> endless(2 << 20);
  for (int round = 0; round < 40; ++round) {
    Socket client = connect();
    Socket server = listener_.accept().value();
    in_parallel(3, [&](unsigned i) {
      std::array<std::byte, 1> byte{};
      if (i == 0) {
        std::this_thread::sleep_for(round * 20us);
        server.abort();
      } else if (i == 1) {
        EXPECT_EQ(client.receive(byte).error().code(), std::errc::connection_reset);
      } else {
        const Result<std::size_t> bytes = client.send(endless);
        EXPECT_TRUE(!bytes || *bytes < endless.size());
      }
    });
  }
}

TEST_P(Threads, AShutdownWakesAReceiveOnTheSameSocket) {
  for (int round = 0; round < 40; ++round) {
    Socket client = connect();
    const Socket server = listener_.accept().value();
    const std::jthread receiver([&] { EXPECT_TRUE(receive_all(client).empty()); });
    std::this_thread::sleep_for(round * 10us);
    EXPECT_TRUE(client.shutdown(Shutdown::kReceive));
  }
}

TEST_P(Threads, AListenerClosesUnderThoseWhoConnect) {
  for (int round = 0; round < 30; ++round) {
    Listener doomed = stack_.listen(any_port(), GetParam()).value();
    const Address address = doomed.local_address();
    in_parallel(4, [&](unsigned i) {
      if (i == 0) {
        std::this_thread::sleep_for(round * 30us);
        return doomed.close();
      }
      Result<Socket> client = stack_.connect(address, GetParam());
      std::array<std::byte, 1> byte{};
      const std::errc code = (client ? client->receive(byte).error() : client.error()).code();
      EXPECT_TRUE(code == std::errc::connection_refused || code == std::errc::connection_reset)
          << std::make_error_code(code).message();
    });
  }
}

TEST_P(Threads, ConnectsAreGivenUpAtEveryStage) {
  in_parallel(3, [&](unsigned /*i*/) {
    for (int round = 0; round < 40; ++round) {
      const Socket client = stack_.start_connect(listener_.local_address(), GetParam()).value();
      std::this_thread::sleep_for(round * 10us);
    }
  });
  Socket client = connect();
  Socket server;
  while (server.peer_address() != client.local_address()) server = listener_.accept().value();
  send_in_pieces(client, pattern(100));
  client.close();
  EXPECT_TRUE(receive_all(server) == pattern(100));
}

TEST_P(Threads, TwoPollTheSameSockets) {
  constexpr unsigned kSockets = 4;
  constexpr std::size_t kBytes = 100'000;
  std::array<Socket, kSockets> clients;
  std::array<Socket, kSockets> servers;
  for (unsigned i = 0; i < kSockets; ++i) {
    clients[i] = connect();
    servers[i] = listener_.accept().value();
  }
  std::atomic<std::size_t> total = 0;
  in_parallel(kSockets + 2, [&](unsigned i) {
    if (i < kSockets) {
      send_in_pieces(clients[i], pattern(kBytes));
      return clients[i].shutdown(Shutdown::kSend).value();
    }
    std::vector<PollEntry> entries;
    entries.reserve(servers.size());
    for (Socket& server : servers) entries.push_back({&server, nullptr, {.readable = true}});
    std::array<std::byte, 3000> buffer{};
    while (!entries.empty()) {
      ASSERT_GT(stack_.poll(entries, 60s).value(), 0) << "a wake-up was lost";
      std::erase_if(entries, [&](const PollEntry& entry) {
        if (!entry.ready.readable) return false;
        const Result<std::size_t> bytes = entry.socket->receive(buffer, {.dont_wait = true});
        if (bytes) total += *bytes;
        return bytes && *bytes == 0;
      });
    }
  });
  EXPECT_EQ(total, kSockets * kBytes);
}

}  // namespace
}  // namespace weir::stand_in
