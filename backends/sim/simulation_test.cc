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

using std::chrono::microseconds;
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

  std::optional<Event> find_event(HostId host, transport::Duration limit) {
    transport::EventReader reader(simulation.runtime(host).make_selector().value(),
                                  {&simulation.transport(host).connection_events()});
    return reader.wait(simulation.now() + limit);
  }

  Event next_event(HostId host) { return find_event(host, seconds(10)).value(); }

  // All of a host's queue pairs share one completion queue.
  QueueSizes create(HostId host, QueuePair& pair, QueueSizes sizes) {
    if (!queues[host]) queues[host] = pair.info().device->create_completion_queue(capacity).value();
    return pair.create(sizes, *queues[host]).value();
  }

  void listen(const char* local) {
    acceptor = simulation.transport(kServer).listen(address(local)).value();
  }

  void request(const char* peer, QueueSizes sizes = {8, 8, 256}, HostId from = kClient) {
    client = simulation.transport(from).resolve(address(peer), {}, fabric).value();
    ASSERT_EQ(next_event(from).kind, EventKind::kRouteResolved);
    granted = create(from, *client, sizes);
    client->connect({}).value();
  }

  void connect(const Device& device = {}, QueueSizes sizes = {8, 8, 256}) {
    add_hosts(device);
    listen("0.0.0.0:7");
    establish(sizes);
  }

  void establish(QueueSizes sizes = {8, 8, 256}) {
    request("192.0.2.2:7", sizes);
    server = next_event(kServer).queue_pair;
    create(kServer, *server, sizes);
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

  std::vector<Completion> poll(HostId host) {
    simulation.sleep_for(seconds(2));
    std::vector<Completion> completions(16);
    completions.resize(queues[host]->poll(completions).value());
    return completions;
  }

  std::vector<std::optional<std::uint32_t>> refused;
  Simulation simulation{{.observer = {.not_ready = [this](const NotReady& message) {
                           refused.push_back(message.immediate);
                         }}}};
  std::uint32_t capacity = 16;
  FabricOptions fabric;  // The client's.
  std::array<std::unique_ptr<transport::CompletionQueue>, 2> queues;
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
  EXPECT_EQ(poll(kClient).at(0).id, 9U);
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
  EXPECT_EQ(poll(kClient).at(0).status, CompletionStatus::kLocalOperation);
}

TEST_F(SimulationTest, FailedCompletionsCarryGarbage) {
  connect();
  client->disconnect();
  post(transport::Write{}, 0, 8).value();
  std::set<transport::CompletionKind> kinds;
  for (const Completion& completion : poll(kClient)) {
    EXPECT_EQ(completion.status, CompletionStatus::kFlushed);
    kinds.insert(completion.kind);
  }
  EXPECT_GT(kinds.size(), 1U);
}

TEST_F(SimulationTest, ADestroyedQueuePairTakesOnlyItsOwnCompletionsWithIt) {
  connect();
  const std::unique_ptr<QueuePair> survivor = std::move(client);
  std::vector<std::unique_ptr<QueuePair>> servers;
  // Enough rounds that entries move across the ring's end, where the owner bit flips.
  for (transport::RequestId round = 0; round < 20; ++round) {
    servers.push_back(std::move(server));
    establish();
    for (transport::RequestId id = 0; id < 7; ++id) {
      Batch batch(id % 2 == 0 ? *client : *survivor, 1, 0);
      batch.add(transport::Write{.id = id, .target = {}, .signalled = true});
      batch.commit().value();
      simulation.sleep_for(microseconds(10));
    }
    client.reset();
    std::vector<transport::RequestId> ids;
    for (const Completion& completion : poll(kClient)) ids.push_back(completion.id);
    ASSERT_EQ(ids, (std::vector<transport::RequestId>{1, 3, 5})) << round;
    ASSERT_EQ(next_event(kServer).kind, EventKind::kDisconnected);
  }
}

TEST_F(SimulationTest, ADeviceThatDoesNotPurgeLeavesCompletionsUnderAReusedNumber) {
  connect({.purges_completions = false});
  post(transport::Write{.id = 5, .target = {}, .signalled = true}).value();
  simulation.sleep_for(seconds(1));
  const std::uint32_t number = client->info().number;
  request("192.0.2.2:7");
  EXPECT_EQ(client->info().number, number);
  const std::vector<Completion> completions = poll(kClient);
  ASSERT_EQ(completions.size(), 1U);
  EXPECT_EQ(completions[0].id, 5U);
  EXPECT_EQ(completions[0].queue_pair, number);
}

TEST_F(SimulationTest, AnInexactFlushReportsWhatSucceededAndLosesLaterPosts) {
  connect({.flushes_exactly = false});
  post(transport::Write{.id = 1, .target = {}}).value();
  post(transport::Write{.id = 2, .target = {}, .signalled = true}).value();
  post(transport::Write{.id = 3, .target = {}}).value();
  EXPECT_EQ(poll(kClient).size(), 1U);
  client->disconnect();
  std::set<bool> outcomes;
  for (int i = 0; i < 20; ++i) outcomes.insert(static_cast<bool>(post(transport::Write{})));
  EXPECT_EQ(outcomes.size(), 2U);
  const std::vector<Completion> completions = poll(kClient);
  ASSERT_EQ(completions.size(), 1U);
  EXPECT_EQ(completions[0].id, 3U);
  EXPECT_EQ(completions[0].status, CompletionStatus::kFlushed);
}

TEST_F(SimulationTest, AnOverrunFailsTheCompletionQueueAndItsQueuePairs) {
  capacity = 3;
  connect();
  post(transport::Write{.id = 0, .target = {}, .signalled = true}, 0, 5).value();
  for (const transport::EndpointId id : {queues[kClient]->id(), client->info().id}) {
    const Event event = next_event(kClient);
    EXPECT_EQ(event.kind, EventKind::kFailed);
    EXPECT_EQ(event.endpoint, id);
  }
  EXPECT_EQ(simulation.violations().size(), 1U);
}

TEST_F(SimulationTest, EachEndHasTheTimeOutThatItAskedFor) {
  add_hosts();
  listen("0.0.0.0:7");
  acceptor->set_fabric({.ack_timeout = std::chrono::milliseconds(100)});
  fabric.ack_timeout = seconds(1);
  establish();
  simulation.set_partitioned(kClient, kServer, true);
  post(transport::Write{}).value();
  std::swap(client, server);
  post(transport::Write{}).value();
  EXPECT_TRUE(poll(kClient).empty());
  EXPECT_EQ(simulation.counters(kServer).ack_timeouts, 7U);
  EXPECT_EQ(simulation.counters(kClient).ack_timeouts, 1U);
  simulation.sleep_for(seconds(4));
  EXPECT_EQ(poll(kClient).at(0).status, CompletionStatus::kRetriesExceeded);
}

TEST_F(SimulationTest, AnOrderlyCloseWaitsBehindARequestThatFindsNoReceive) {
  connect({.is_iwarp = true});
  post(transport::Send{}).value();
  ASSERT_TRUE(client->start_orderly_close());
  EXPECT_FALSE(find_event(kServer, seconds(1)));
  server->post_receives(std::array{transport::Receive{}}).value();
  EXPECT_EQ(next_event(kServer).kind, EventKind::kDisconnected);
  EXPECT_EQ(next_event(kClient).kind, EventKind::kDisconnected);
  EXPECT_EQ(poll(kServer).at(0).status, CompletionStatus::kSuccess);
}

TEST_F(SimulationTest, ConfirmingMakesUpForALostReadyMessage) {
  add_hosts();
  listen("0.0.0.0:7");
  request("192.0.2.2:7");
  server = next_event(kServer).queue_pair;
  create(kServer, *server, granted);
  server->accept({}).value();
  ASSERT_EQ(next_event(kClient).kind, EventKind::kEstablished);
  simulation.set_partitioned(kClient, kServer, true);
  EXPECT_FALSE(find_event(kServer, seconds(1)));
  server->confirm_established();
  EXPECT_EQ(next_event(kServer).kind, EventKind::kEstablished);
  EXPECT_FALSE(find_event(kServer, seconds(10)));
}

TEST_F(SimulationTest, OneReaderWaitsOnTheChannelsOfTwoHosts) {
  connect();
  transport::EventReader reader(simulation.runtime(kClient).make_selector().value(),
                                {&simulation.transport(kClient).connection_events(),
                                 &simulation.transport(kServer).connection_events()});
  client->disconnect();
  EXPECT_EQ(reader.wait(transport::kNever).value().source, 1U);
  EXPECT_EQ(reader.wait(transport::kNever).value().source, 0U);
}

// rdma-core's cmtime gives 889 us for each connection (pull request 1448).
TEST_F(SimulationTest, BareSetUpTakesWhatWasMeasured) {
  add_hosts();
  listen("0.0.0.0:7");
  simulation.spawn(kClient, "both ends", [&] {
    establish();
    const auto first = std::pair(std::move(client), std::move(server));  // It made the CQs.
    const transport::Time start = simulation.now();
    establish();
    EXPECT_GT(simulation.now() - start, microseconds(850));
    EXPECT_LT(simulation.now() - start, microseconds(1000));
  });
  EXPECT_TRUE(simulation.run().finished());
}

TEST_F(SimulationTest, RegistrationHoldsUpOnlyItsCallerAndGrowsWithThePages) {
  connect();
  const transport::Time start = simulation.now();
  const auto time_to_register = [&](std::size_t bytes, transport::Duration& time) {
    simulation.spawn(kClient, "task", [&, bytes] {
      const auto region = client->allocate(bytes, Access::kLocal).value();
      time = simulation.now() - start;
    });
  };
  std::array<transport::Duration, 2> times{};
  time_to_register(std::size_t{1000} * 4096, times[0]);
  time_to_register(std::size_t{10} * 4096, times[1]);
  ASSERT_TRUE(simulation.run().finished());
  EXPECT_EQ(times[0], microseconds(27 + 400));
  EXPECT_EQ(times[1], microseconds(27 + 4));
}

TEST_F(SimulationTest, AKillCutsAFirmwareCommandShortAndStopsTheQueuePairAtOnce) {
  connect();
  const transport::Time death = simulation.now() + microseconds(10);
  simulation.spawn(kServer, "closing", [&] { server.reset(); });
  simulation.at(death, [&] { simulation.kill(kServer); });
  ASSERT_TRUE(simulation.run().finished());
  EXPECT_EQ(simulation.now(), death);
  EXPECT_EQ(simulation.resources(kServer).queue_pairs, 0U);
  EXPECT_EQ(next_event(kClient).kind, EventKind::kDisconnected);
}

TEST_F(SimulationTest, ObserverLearnsWhichMessageFoundNoReceive) {
  connect();
  post(transport::WriteWithImm{.id = 0, .target = {}, .immediate = 42}).value();
  simulation.sleep_for(microseconds(100));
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
  EXPECT_EQ(simulation.resources(kServer), (Resources{1, 1, 1, 4096, 4096 + 8 * 16 + 32 * 64, 1}));
  server.reset();
  region.reset();
  acceptor.reset();
  queues[kServer].reset();
  EXPECT_EQ(simulation.resources(kServer), Resources{});
  EXPECT_EQ(simulation.violations().size(), 1U);
}

TEST_F(SimulationTest, KilledHostsPeerIsToldUnlessTheLinkIsDown) {
  connect();
  simulation.set_link_up(kServer, false);
  simulation.kill(kServer);
  EXPECT_FALSE(find_event(kClient, seconds(1)));
  simulation.set_link_up(kServer, true);
  EXPECT_EQ(next_event(kClient).kind, EventKind::kDisconnected);
}

TEST_F(SimulationTest, FailedDeviceTellsEachEndpointEachTime) {
  connect();
  simulation.fail_device(kClient);
  simulation.fail_device(kClient);
  for (int i = 0; i < 2; ++i) {
    const Event event = next_event(kClient);
    EXPECT_EQ(event.endpoint, client->info().id);
    EXPECT_EQ(event.error.error().code(), std::errc::network_down);
  }
  EXPECT_FALSE(post(transport::Write{}));
  EXPECT_FALSE(simulation.transport(kClient).listen({}));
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
  EXPECT_EQ(simulation.transport(kServer).listen(address("[::]:7")).error().code(),
            std::errc::address_in_use);
  listen("[::]:8");
  for (const char* peer : {"192.0.2.2:8", "[2001:db8::2]:8"}) {
    request(peer);
    server = next_event(kServer).queue_pair;
    EXPECT_EQ(server->info().local, address(peer));
    EXPECT_EQ(server->info().peer, client->info().local);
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
