// What the contract suite cannot ask of a real device: its choices, its limits and its faults.
#include "backends/sim/simulation.h"

#include <gtest/gtest.h>

#include <array>
#include <set>
#include <stdexcept>
#include <vector>

#include "core/transport/batch.h"
#include "core/transport/errors.h"

namespace weir::sim {
namespace {

using std::chrono::seconds;
using transport::Access;
using transport::Batch;
using transport::Completion;
using transport::CompletionStatus;
using transport::Event;
using transport::EventKind;
using transport::QueuePair;
using transport::QueueSizes;

constexpr HostId kClient = 0;
constexpr HostId kServer = 1;

Address address(const char* text) { return Address::parse(text).value(); }

class SimulationTest : public testing::Test {
 protected:
  void add_hosts(const Device& device = {}) {
    simulation.add_host("192.0.2.1", device);
    simulation.add_host("192.0.2.2", device);
    simulation.add_address(kClient, "2001:db8::1");
    simulation.add_address(kServer, "2001:db8::2");
  }

  Event next_event(HostId host) {
    return simulation.transport(host).wait(simulation.now() + seconds(10)).value();
  }

  void listen(const char* local) {
    acceptor = simulation.transport(kServer).listen(address(local), 1).value();
  }

  void request(const char* peer, QueueSizes sizes = {8, 8, 256}, HostId from = kClient) {
    client = simulation.transport(from).resolve(address(peer), {}).value();
    ASSERT_EQ(next_event(from).kind, EventKind::kRouteResolved);
    granted = client->create(sizes).value();
    client->connect({}).value();
  }

  void connect(const Device& device = {}, QueueSizes sizes = {8, 8, 256}) {
    add_hosts(device);
    listen("0.0.0.0:7");
    request("192.0.2.2:7", sizes);
    server = next_event(kServer).queue_pair;
    server->create(sizes).value();
    server->accept({}).value();
    ASSERT_EQ(next_event(kClient).kind, EventKind::kEstablished);
    ASSERT_EQ(next_event(kServer).kind, EventKind::kEstablished);
  }

  template <typename Verb>
  Status post(const Verb& verb, std::size_t inline_bytes = 0, int count = 1) {
    const std::vector<std::byte> bytes(inline_bytes);
    Batch batch(*client, 100, 1024);
    for (int i = 0; i < count; ++i) batch.add(verb, transport::Inline{bytes});
    return batch.commit();
  }

  std::vector<Completion> poll(QueuePair& queue_pair) {
    simulation.sleep_for(seconds(2));
    std::vector<Completion> completions(16);
    completions.resize(queue_pair.poll(completions).value());
    return completions;
  }

  std::vector<std::optional<std::uint32_t>> refused;
  Simulation simulation{{.observer = {.not_ready = [this](const NotReady& message) {
                           refused.push_back(message.immediate);
                         }}}};
  std::unique_ptr<transport::Acceptor> acceptor;
  std::unique_ptr<QueuePair> client;
  std::unique_ptr<QueuePair> server;
  QueueSizes granted;
};

TEST_F(SimulationTest, BlueFlameIsOnlyForALoneRequestThatFits) {
  connect();
  const auto goes_by_blueflame = [&](const auto& verb, std::size_t bytes, int count) {
    const std::uint64_t before = simulation.counters().blueflame_posts;
    post(verb, bytes, count).value();
    return simulation.counters().blueflame_posts != before;
  };
  EXPECT_TRUE(goes_by_blueflame(transport::WriteWithImm{}, 0, 1));
  EXPECT_TRUE(goes_by_blueflame(transport::Write{}, 220, 1));
  EXPECT_TRUE(goes_by_blueflame(transport::Send{}, 236, 1));
  EXPECT_FALSE(goes_by_blueflame(transport::Write{}, 221, 1));
  EXPECT_FALSE(goes_by_blueflame(transport::Send{}, 0, 1));
  EXPECT_FALSE(goes_by_blueflame(transport::Write{}, 8, 2));
  EXPECT_EQ(simulation.counters().doorbells, 6U);
}

TEST_F(SimulationTest, OnlyAPolledCompletionFreesSendSlots) {
  connect();
  post(transport::Write{}, 0, 7).value();
  post(transport::Write{.id = 9, .target = {}, .signalled = true}).value();
  simulation.sleep_for(seconds(1));
  EXPECT_FALSE(post(transport::Write{}));
  EXPECT_EQ(simulation.violations().at(0), "host 0: qp 1: a post would overflow the send queue");
  EXPECT_EQ(poll(*client).at(0).id, 9U);
  EXPECT_TRUE(post(transport::Write{}, 0, 8));
}

TEST_F(SimulationTest, SizesAreClampedAndARefusedInlineSizeShrinks) {
  connect({.max_queue_depth = 10, .max_inline_bytes = 0}, {100, 200, 64});
  EXPECT_EQ(granted.send_depth, 10U);
  EXPECT_EQ(granted.receive_depth, 10U);
  EXPECT_EQ(granted.inline_bytes, 0U);
}

TEST_F(SimulationTest, DeepestQueueLeavesOneBlockForEachRequest) {
  connect({}, {65534, 8, 128});
  EXPECT_EQ(granted.send_depth, 32768U);
  EXPECT_EQ(granted.inline_bytes, 28U);
}

TEST_F(SimulationTest, IwarpHasNoWriteWithImmediate) {
  connect({.is_iwarp = true});
  post(transport::WriteWithImm{}).value();
  EXPECT_EQ(poll(*client).at(0).status, CompletionStatus::kLocalOperation);
}

TEST_F(SimulationTest, FailedCompletionsCarryGarbage) {
  connect();
  client->disconnect();
  post(transport::Write{}, 0, 8).value();
  std::set<transport::CompletionKind> kinds;
  for (const Completion& completion : poll(*client)) {
    EXPECT_EQ(completion.status, CompletionStatus::kFlushed);
    kinds.insert(completion.kind);
  }
  EXPECT_GT(kinds.size(), 1U);
}

TEST_F(SimulationTest, ObserverLearnsWhichMessageFoundNoReceive) {
  connect();
  post(transport::WriteWithImm{.id = 0, .target = {}, .immediate = 42}).value();
  simulation.sleep_for(std::chrono::microseconds(100));
  EXPECT_EQ(refused, std::vector<std::optional<std::uint32_t>>{42});
}

TEST_F(SimulationTest, RegistrationHonoursTheLimitAndARefusal) {
  connect({.locked_memory_bytes = 8192});
  auto region = client->allocate(4097, Access::kLocal).value();
  EXPECT_STREQ(client->allocate(1, Access::kLocal).error().message(),
               transport::kLockedMemoryLimit.message());
  region.reset();
  simulation.refuse_registration(kClient, 1);
  EXPECT_TRUE(client->allocate(1, Access::kLocal));
  EXPECT_FALSE(client->allocate(1, Access::kLocal));
  EXPECT_TRUE(client->allocate(1, Access::kLocal));
}

TEST_F(SimulationTest, RecycledMemoryIsZero) {
  connect();
  for (int i = 0; i < 2; ++i) {
    const auto region = client->allocate(5000, Access::kLocal).value();
    EXPECT_EQ(std::exchange(region->bytes().back(), std::byte{1}), std::byte{0});
  }
}

TEST_F(SimulationTest, CountsWhatIsHeldAndReportsARegionThatOutlivesItsQueuePair) {
  connect();
  auto region = server->allocate(1, Access::kLocal).value();
  EXPECT_EQ(simulation.resources(kServer), (Resources{1, 1, 1, 4096, 4096 + 8 * 16 + 16 * 64}));
  server.reset();
  region.reset();
  acceptor.reset();
  EXPECT_EQ(simulation.resources(kServer), Resources{});
  EXPECT_EQ(simulation.violations().size(), 1U);
}

TEST_F(SimulationTest, KilledHostsPeerIsToldUnlessTheLinkIsDown) {
  connect();
  simulation.set_link_up(kServer, false);
  simulation.kill(kServer);
  EXPECT_FALSE(simulation.transport(kClient).wait(simulation.now() + seconds(1)));
  simulation.set_link_up(kServer, true);
  EXPECT_EQ(next_event(kClient).kind, EventKind::kDisconnected);
}

TEST_F(SimulationTest, FailedDeviceTellsEachEndpointEachTime) {
  connect();
  simulation.fail_device(kClient);
  simulation.fail_device(kClient);
  for (int i = 0; i < 2; ++i) {
    const Event event = next_event(kClient);
    EXPECT_EQ(event.endpoint, client->id());
    EXPECT_EQ(event.error.error().code(), std::errc::network_down);
  }
  EXPECT_FALSE(post(transport::Write{}));
  EXPECT_FALSE(simulation.transport(kClient).listen({}, 1));
}

TEST_F(SimulationTest, SetUpFailsWithItsCause) {
  add_hosts();
  client = simulation.transport(kClient).resolve(address("192.0.2.99:7"), {}).value();
  EXPECT_EQ(next_event(kClient).error.error().code(), std::errc::host_unreachable);
  request("192.0.2.2:7");
  EXPECT_EQ(next_event(kClient).error.error().code(), std::errc::connection_refused);
  simulation.set_partitioned(kClient, kServer, true);
  request("192.0.2.2:7");
  EXPECT_EQ(next_event(kClient).error.error().code(), std::errc::timed_out);
}

TEST_F(SimulationTest, OnlyTheIpv6WildcardTakesBothFamilies) {
  add_hosts();
  listen("0.0.0.0:7");
  request("[2001:db8::2]:7");
  EXPECT_EQ(next_event(kClient).kind, EventKind::kFailed);
  EXPECT_EQ(simulation.transport(kServer).listen(address("[::]:7"), 1).error().code(),
            std::errc::address_in_use);
  listen("[::]:8");
  for (const char* peer : {"192.0.2.2:8", "[2001:db8::2]:8"}) {
    request(peer);
    server = next_event(kServer).queue_pair;
    EXPECT_EQ(server->local_address(), address(peer));
    EXPECT_EQ(server->peer_address(), client->local_address());
  }
}

TEST_F(SimulationTest, HostReachesItselfWithItsLinkDown) {
  add_hosts();
  simulation.set_link_up(kServer, false);
  listen("0.0.0.0:7");
  request("127.0.0.1:7", {8, 8, 0}, kServer);
  EXPECT_EQ(next_event(kServer).kind, EventKind::kConnectRequest);
}

TEST_F(SimulationTest, BadHostsAreRefused) {
  add_hosts();
  for (const char* text : {"", "server", "192.0.2.3:7", "0.0.0.0", "127.0.0.1", "192.0.2.1"}) {
    EXPECT_THROW(simulation.add_host(text), std::invalid_argument) << text;
  }
  simulation.settle();
  EXPECT_THROW(simulation.add_host("192.0.2.3"), std::logic_error);
}

}  // namespace
}  // namespace weir::sim
