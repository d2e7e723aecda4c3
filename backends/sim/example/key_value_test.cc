#include "backends/sim/example/key_value.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <system_error>

#include "weir/world.h"

namespace key_value {
namespace {

using std::chrono::seconds;

// Each test runs once for each seed, and the seed in a failing test's name replays it exactly.
class KeyValue : public testing::TestWithParam<std::uint64_t> {
 protected:
  KeyValue() {
    world.set_faults(true);
    start_server();
  }

  void start_server() {
    server.spawn("server", [this](weir::Stack& stack) {
      Server(stack, address).run([this] { return clients == 0; });
    });
  }

  void start_client(weir::World::Host host, const std::function<void(Client&)>& script) {
    ++clients;
    host.spawn("client", [this, script](weir::Stack& stack) {
      Client client(stack, address);
      script(client);
      --clients;
    });
  }

  const weir::Address address = weir::Address::parse("192.0.2.1:6379").value();
  int clients = 0;
  weir::World world{GetParam()};
  weir::World::Host server = world.host("192.0.2.1");
  weir::World::Host alice = world.host("192.0.2.2");
  weir::World::Host bob = world.host("192.0.2.3");
};

INSTANTIATE_TEST_SUITE_P(Seed, KeyValue, testing::Range<std::uint64_t>(0, 25));

TEST_P(KeyValue, ClientsReadWhatTheyWrote) {
  const auto script = [](char name) {
    return [name](Client& client) {
      for (std::size_t size = 1; size < 200'000; size *= 3) {
        const std::string key = name + std::to_string(size);
        EXPECT_EQ(client.get(key), std::nullopt);
        client.put(key, std::string(size, name));
        EXPECT_EQ(client.get(key), std::string(size, name));
      }
      EXPECT_EQ(client.connections_made(), 1);
    };
  };
  start_client(alice, script('a'));
  start_client(bob, script('b'));
  world.run();
}

TEST_P(KeyValue, ClientOutlastsAPartition) {
  start_client(alice, [this](Client& client) {
    client.put("river", "low");
    world.partition(alice, server);
    bob.spawn("repair", [this](weir::Stack& stack) {
      stack.sleep_for(seconds(3));
      world.heal(alice, server);
    });
    client.put("river", "high");
    EXPECT_GT(world.now(), seconds(3));
    EXPECT_EQ(client.get("river"), "high");
    EXPECT_EQ(client.connections_made(), 2);
  });
  world.run();
}

TEST_P(KeyValue, RestartedServerHasForgotten) {
  start_client(alice, [this](Client& client) {
    client.put("river", "low");
    server.kill();
    start_server();
    EXPECT_EQ(client.get("river"), std::nullopt);
  });
  world.run();
}

TEST_P(KeyValue, ClientGivesUpOnADeadServer) {
  server.kill();
  start_client(alice, [](Client& client) { client.put("river", "low"); });
  EXPECT_THROW(world.run(), std::system_error);
  EXPECT_GE(world.now(), seconds(10));
}

}  // namespace
}  // namespace key_value
