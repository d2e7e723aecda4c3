// The model's network and timers, as a program on the socket API meets them.
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "backends/sim/cluster.h"

namespace weir::sim {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

Address service() { return Address::parse("192.0.2.1:7").value(); }

struct Incast {
  double gigabits;
  Counters counters;
};

// Each sender has a host of its own, and together they send 256 MiB. They start at the same time.
Incast incast(std::size_t senders, const Profile& profile = {}) {
  constexpr std::size_t kTotalBytes = std::size_t{256} << 20;
  constexpr Duration kStart = milliseconds(200);
  const std::vector<std::byte> share(kTotalBytes / senders);
  std::vector<std::byte> buffer(std::size_t{64} << 10);
  std::size_t received = 0;
  Duration end{};

  Cluster cluster({.profile = profile});
  std::vector<Socket> sockets(senders);
  const HostId receiver = cluster.add_host("192.0.2.1");
  const auto read = [&](Socket& socket, Stack& stack) {
    while (const std::size_t count = socket.receive(buffer).value()) {
      received += count;
      end = stack.now();
    }
  };
  cluster.spawn(receiver, "acceptor", [&](Stack& stack) {
    Listener listener = stack.listen(service()).value();
    for (Socket& socket : sockets) {
      socket = listener.accept().value();
      cluster.spawn(receiver, "reader", [&](Stack& same) { read(socket, same); });
    }
  });
  for (std::size_t i = 0; i < senders; ++i) {
    cluster.spawn(cluster.add_host("192.0.2." + std::to_string(2 + i)), "sender",
                  [&, i](Stack& stack) {
                    stack.sleep_for(milliseconds(1 + 2 * i));
                    Socket socket = stack.connect(service()).value();
                    stack.sleep_for(kStart - stack.now());
                    socket.send(share).value();
                  });
  }
  const Outcome outcome = cluster.simulation().run();
  EXPECT_TRUE(outcome.finished()) << outcome.report;
  EXPECT_EQ(received, kTotalBytes);
  return {8.0 * kTotalBytes / static_cast<double>((end - kStart).count()),
          cluster.simulation().counters()};
}

TEST(Network, SixtyFourSendersToOneHostGetWhatEightDo) {
  const Incast few = incast(8);
  const Incast many = incast(64);
  RecordProperty("gigabits_of_8", std::to_string(few.gigabits));
  RecordProperty("gigabits_of_64", std::to_string(many.gigabits));
  EXPECT_NEAR(many.gigabits / few.gigabits, 1, 0.1);
  EXPECT_EQ(many.counters.retransmissions, 0U);

  constexpr double kWireGigabits = 200.0 * 1024 / (1024 + 82);
  EXPECT_GT(few.gigabits, 0.85 * kWireGigabits);
  EXPECT_LT(std::max(few.gigabits, many.gigabits), kWireGigabits);
}

TEST(Network, ACutLinkShowsAfterAboutFourSeconds) {
  Cluster cluster({});
  const HostId server = cluster.add_host("192.0.2.1");
  const HostId client = cluster.add_host("192.0.2.2");
  Socket accepted;
  Duration took{};
  cluster.spawn(server, "server", [&](Stack& stack) {
    accepted = stack.listen(service()).value().accept().value();
    stack.sleep_for(std::chrono::seconds(10));
  });
  cluster.spawn(client, "client", [&](Stack& stack) {
    stack.sleep_for(milliseconds(1));
    Socket socket = stack.connect(service()).value();
    stack.sleep_for(milliseconds(1));
    cluster.simulation().set_link_up(server, false);
    const Duration cut = stack.now();
    std::vector<std::byte> bytes(10);
    socket.send(bytes).value();
    EXPECT_FALSE(socket.receive(bytes));
    took = stack.now() - cut;
  });
  ASSERT_TRUE(cluster.simulation().run().finished());
  RecordProperty("milliseconds", static_cast<int>(took / milliseconds(1)));
  EXPECT_GT(took, milliseconds(3300));
  EXPECT_LT(took, milliseconds(4200));
}

// The range is that of rdma-core's cmtime on real adapters.
TEST(Network, ConnectingTakesAsLongAsOnHardware) {
  Cluster cluster({});
  Duration took{};
  cluster.spawn(cluster.add_host("192.0.2.1"), "server",
                [](Stack& stack) { stack.listen(service()).value().accept().value(); });
  cluster.spawn(cluster.add_host("192.0.2.2"), "client", [&](Stack& stack) {
    stack.sleep_for(milliseconds(1));
    const Socket socket = stack.connect(service()).value();
    took = stack.now() - milliseconds(1);
  });
  ASSERT_TRUE(cluster.simulation().run().finished());
  RecordProperty("microseconds", static_cast<int>(took / microseconds(1)));
  EXPECT_GT(took, microseconds(900));
  EXPECT_LT(took, microseconds(2600));
}

}  // namespace
}  // namespace weir::sim
