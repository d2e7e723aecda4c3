#include "weir/world.h"

#include <gtest/gtest.h>

#include <array>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "backends/sim/cluster.h"

namespace weir {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr const char* kServer = "192.0.2.1";
constexpr const char* kClient = "192.0.2.2";

Address service() { return Address::parse("192.0.2.1:7").value(); }

Socket accept_one(Stack& stack) { return stack.listen(service()).value().accept().value(); }

Socket connect(Stack& stack) {
  stack.sleep_for(milliseconds(5));  // The server listens by then.
  return stack.connect(service()).value();
}

std::vector<std::byte> pattern(std::size_t size) {
  std::vector<std::byte> bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(i % 251);
  return bytes;
}

struct Received {
  std::vector<std::byte> bytes;
  std::errc error{};
};

void receive_all(Stack& stack, Received& received) {
  Socket socket = accept_one(stack);
  std::array<std::byte, 4096> buffer;
  for (;;) {
    const Result<std::size_t> count = socket.receive(buffer);
    received.error = count.error().code();
    if (!count || *count == 0) return;
    received.bytes.insert(received.bytes.end(), buffer.data(), buffer.data() + *count);
  }
}

TEST(World, ProgramsExitDeliversWhatItSent) {
  const auto sent = pattern(100'000);
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    World world(seed);
    world.set_faults(seed != 0);
    Received received;
    Socket never_closed;
    world.host(kServer).spawn([&](Stack& stack) { receive_all(stack, received); });
    world.host(kClient).spawn([&](Stack& stack) {
      never_closed = connect(stack);
      never_closed.send(sent).value();
    });
    world.run();
    ASSERT_EQ(received.bytes, sent);
    ASSERT_EQ(received.error, std::errc{});
  }
}

TEST(World, AReaderGetsAllThoughItsSenderExitedLongBefore) {
  const auto sent = pattern(20'000);
  World world(1);
  world.host(kClient).spawn([&](Stack& stack) { connect(stack).send(sent).value(); });
  world.host(kServer).spawn([&](Stack& stack) {
    Socket socket = accept_one(stack);
    stack.sleep_for(seconds(130));
    std::vector<std::byte> received(2 * sent.size());
    received.resize(socket.receive(received, {.wait_all = true}).value());
    EXPECT_EQ(received, sent);
    EXPECT_EQ(socket.receive(received).value(), 0U);
  });
  world.run();
}

TEST(World, DeadlockSaysWhatEachTaskWaitsFor) {
  World world(1);
  std::array<std::byte, 1> byte;
  world.host(kServer).spawn("server",
                            [&](Stack& stack) { accept_one(stack).receive(byte).value(); });
  world.host(kClient).spawn("client", [&](Stack& stack) { connect(stack).receive(byte).value(); });
  try {
    world.run();
    FAIL();
  } catch (const Deadlock& deadlock) {
    const std::string report = deadlock.what();
    EXPECT_TRUE(report.starts_with("deadlock: no task has run since 0.0")) << report;
    EXPECT_NE(report.find("\n  host 192.0.2.1: task 'server' waits to receive"), report.npos);
    EXPECT_NE(report.find("\n  host 192.0.2.2: task 'client' waits to receive"), report.npos);
  }
}

TEST(World, EndlessTaskMeetsTheTimeLimitAndIsUnwoundWithTheWorld) {
  const auto held = std::make_shared<int>();
  {
    World world(1);
    world.host(kServer).spawn([&](Stack& stack) {
      const std::vector on_its_stack{held};
      for (;;) stack.sleep_for(seconds(1));
    });
    EXPECT_THROW(world.run(seconds(30)), Deadlock);
    EXPECT_EQ(world.now(), seconds(30));
    EXPECT_EQ(held.use_count(), 2);
  }
  EXPECT_EQ(held.use_count(), 1);
}

TEST(World, TasksExceptionKeepsItsTypeAndTheOthersCanGoOn) {
  struct Mine {};
  World world(1);
  world.host(kServer).spawn([](Stack&) { throw Mine{}; });
  world.host(kClient).spawn([](Stack& stack) { stack.sleep_for(seconds(1)); });
  EXPECT_THROW(world.run(), Mine);
  EXPECT_LT(world.now(), seconds(1));
  world.run();
  EXPECT_GE(world.now(), seconds(1));
}

// Sends into a partition that heals after `length`, and returns how that went.
Status send_across_partition(Duration length) {
  World world(1);
  World::Host server = world.host(kServer);
  World::Host client = world.host(kClient);
  Received received;
  Status status;
  server.spawn([&](Stack& stack) { receive_all(stack, received); });
  client.spawn([&](Stack& stack) {
    Socket socket = connect(stack);
    world.partition(client, server);
    client.spawn([&](Stack& same_stack) {
      same_stack.sleep_for(length);
      world.heal(server, client);
    });
    socket.send(pattern(10)).value();
    status = socket.drain();
  });
  world.run();
  EXPECT_EQ(received.bytes.size(), status ? 10U : 0U);
  EXPECT_EQ(received.error == std::errc{}, static_cast<bool>(status));
  return status;
}

TEST(World, ShortPartitionIsSurvivedAndALongOneIsNot) {
  EXPECT_TRUE(send_across_partition(seconds(3)));
  EXPECT_FALSE(send_across_partition(seconds(5)));
}

TEST(World, KilledProgramEndsItsStreamInAnErrorAndRunsNoFurther) {
  World world(1);
  Received received;
  bool went_on = false;
  world.host(kServer).spawn([&](Stack& stack) { receive_all(stack, received); });
  world.host(kClient).spawn([&](Stack& stack) {
    const Socket socket = connect(stack);
    world.host(kClient).kill();
    went_on = true;
  });
  world.run();
  EXPECT_EQ(received.error, std::errc::connection_reset);
  EXPECT_FALSE(went_on);
}

TEST(World, KilledServerRestartsOnItsPortAtOnce) {
  World world(1);
  World::Host server = world.host(kServer);
  Received first;
  Received second;
  server.spawn([&](Stack& stack) { receive_all(stack, first); });
  world.host(kClient).spawn([&](Stack& stack) {
    stack.sleep_for(milliseconds(1));
    server.kill();
    server.spawn([&](Stack& restarted) { receive_all(restarted, second); });
    connect(stack).send(pattern(10)).value();
  });
  world.run();
  EXPECT_TRUE(first.bytes.empty());
  EXPECT_EQ(second.bytes, pattern(10));
}

TEST(World, TaskSpawnedDuringAnExitWaitsForIt) {
  World world(1);
  World::Host client = world.host(kClient);
  Duration started{};
  client.spawn(
      [&](Stack& stack) { connect(stack).send(pattern(200'000), {.dont_wait = true}).value(); });
  world.host(kServer).spawn([&](Stack& stack) {
    Socket socket =
        stack.listen(service(), {.receive_buffer_bytes = 4096}).value().accept().value();
    stack.sleep_for(seconds(1));  // The client cannot drain meanwhile.
    client.spawn([&](Stack& next) { started = next.now(); });
    stack.sleep_for(seconds(1));
  });
  world.run();
  EXPECT_GT(started, seconds(2));
}

TEST(World, ProfileNamesIgnoreCaseAndAnUnknownOneIsRefused) {
  EXPECT_NO_THROW(World(1, "ConnectX-7"));
  EXPECT_THROW(World(1, "connectx-70"), std::invalid_argument);
}

std::uint64_t digest_of_transfer(std::uint64_t seed, const sim::Observer& observer = {}) {
  sim::Cluster cluster(
      {.seed = seed, .adversity = sim::Adversity::draw(seed), .observer = observer});
  Received received;
  const sim::HostId server = cluster.add_host(kServer);
  const sim::HostId client = cluster.add_host(kClient);
  cluster.spawn(server, "server", [&](Stack& stack) { receive_all(stack, received); });
  cluster.spawn(client, "client",
                [](Stack& stack) { connect(stack).send(pattern(20'000)).value(); });
  EXPECT_TRUE(cluster.simulation().run().finished());
  cluster.shut_down();
  EXPECT_EQ(cluster.simulation().resources(server), sim::Resources{});
  EXPECT_EQ(cluster.simulation().resources(client), sim::Resources{});
  EXPECT_TRUE(cluster.simulation().violations().empty());
  return cluster.simulation().digest();
}

TEST(Cluster, SeedAloneDecidesARun) {
  constexpr std::uint64_t kSeeds = 50;
  std::vector<std::uint64_t> digests;
  digests.reserve(kSeeds);
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) digests.push_back(digest_of_transfer(seed));
  EXPECT_EQ(std::set(digests.begin(), digests.end()).size(), kSeeds);

  std::size_t lines = 0;
  const sim::Observer logger{.log = [&](auto, auto, auto) { ++lines; }};
  for (std::uint64_t seed = kSeeds; seed-- > 0;) {
    ASSERT_EQ(digest_of_transfer(seed, logger), digests[seed]);
  }
  EXPECT_GT(lines, kSeeds);
}

}  // namespace
}  // namespace weir
