// The promises of completion_queue.h and device.h, with two queue pairs on one queue.
#include <algorithm>
#include <atomic>
#include <iterator>

#include "props/contract/fixture.h"

namespace weir::contract {
namespace {

using enum CompletionStatus;

constexpr std::uint32_t kDepth = 16;
constexpr QueueSizes kSmall{.send_depth = kDepth, .receive_depth = kDepth};

// `client` and `neighbour` share a queue with no room to spare. Each of their peers has its own.
class SharedQueue : public Contract {
 protected:
  void SetUp() override {
    resolve(client);
    client.queue = client.device().create_completion_queue(4 * kDepth).value();
    client.create(kSmall);
    connect();
    add_neighbour();
  }

  void add_neighbour() {
    resolve(neighbour);
    neighbour.queue = client.queue;
    neighbour.create(kSmall);
    establish(neighbour, neighbours_peer);
  }

  static void signal(const End& end, RequestId id) {
    end.post(Write{.id = id, .target = {}, .signalled = true});
  }

  static std::vector<Completion> of(std::uint32_t number, const std::vector<Completion>& all) {
    std::vector<Completion> own;
    std::ranges::copy_if(all, std::back_inserter(own),
                         [&](const Completion& each) { return each.queue_pair == number; });
    return own;
  }

  End neighbour{client_host};
  End neighbours_peer{server_host};
};

INSTANTIATE_TEST_SUITE_P(, SharedQueue, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

TEST_P(SharedQueue, QueuePairsOfOneAdapterHaveOneDeviceAndDifferentNumbers) {
  EXPECT_EQ(&client.device(), &neighbour.device());
  EXPECT_NE(client.number(), neighbour.number());
  EXPECT_NE(server.number(), neighbours_peer.number());
  EXPECT_GE(client.limits().max_completions / 2, client.limits().max_queue_depth);
}

TEST_P(SharedQueue, HoldsEveryWorkQueueInFullAndEachCompletionNamesItsQueuePair) {
  for (const End* end : {&client, &neighbour}) {
    for (RequestId id = 0; id < kDepth; ++id) end->post_receive(100 + id);
  }
  for (RequestId id = 0; id < kDepth; ++id) {
    for (const End* end : {&client, &neighbour}) signal(*end, id);
    for (const End* end : {&server, &neighbours_peer}) end->post(Send{.signalled = true});
  }
  for (End* end : {&server, &neighbours_peer}) end->await_completions(kDepth);
  client_host.sleep_for(kQuiet);

  const std::vector<Completion> all = client.await_completions(std::size_t{4} * kDepth);
  EXPECT_TRUE(all_are(kSuccess, all));
  for (const End* end : {&client, &neighbour}) {
    std::vector<RequestId> ids = ids_of(of(end->number(), all));
    const auto receives = std::ranges::stable_partition(ids, [](RequestId id) { return id < 100; });
    EXPECT_EQ(std::vector(ids.begin(), receives.begin()), ids_from(0, kDepth));
    EXPECT_EQ(std::vector(receives.begin(), receives.end()), ids_from(100, kDepth));
  }
}

TEST_P(SharedQueue, EitherQueuePairAnswersTheArming) {
  for (const End* end : {&client, &neighbour}) {
    client.queue->arm().value();
    signal(*end, 1);
    EXPECT_TRUE(client_host.find(client.queue->id(), EventKind::kCompletion, kPatience));
    client_host.sleep_for(kQuiet);
    EXPECT_EQ(of(end->number(), client.poll()).size(), 1);
  }
}

TEST_P(SharedQueue, AFlushNamesItsQueuePairAndLeavesTheOtherWorking) {
  neighbour.post_receive(7);
  neighbour.pair->disconnect();
  const Completion flushed = client.await_completion();
  EXPECT_EQ(flushed.id, 7);
  EXPECT_EQ(flushed.status, kFlushed);
  EXPECT_EQ(flushed.queue_pair, neighbour.number());
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(SharedQueue, DestroyingAQueuePairAddsNothingLaterAndKeepsTheOthersCompletions) {
  for (RequestId id = 0; id < 5; ++id) {
    signal(client, id);
    signal(neighbour, 100 + id);
    neighbour.post_receive(200 + id);
  }
  client_host.sleep_for(kQuiet);
  neighbour.post(Send{.id = 300, .signalled = true});  // It finds no receive.
  neighbour.destroy();

  EXPECT_EQ(ids_of(of(client.number(), client.poll())), ids_from(0, 5));
  neighbours_peer.post_receive(1);
  EXPECT_TRUE(client.stays_quiet());
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(SharedQueue, PollingMayOverlapPostsAndTheComingAndGoingOfQueuePairs) {
  constexpr std::size_t kRounds = 10;
  const std::uint32_t number = client.number();
  const Time deadline = client_host.runtime.now() + kPatience;
  std::vector<Completion> taken;
  std::atomic<bool> is_done = false;
  auto poller = client_host.runtime.spawn("poller", [&] {
    while (!(is_done && taken.size() == kRounds) && client_host.runtime.now() < deadline) {
      std::ranges::copy(of(number, client.poll(4)), std::back_inserter(taken));
      client_host.runtime.pause();
    }
  });
  for (RequestId round = 0; round < kRounds; ++round) {
    signal(neighbour, 100);
    signal(client, round);
    signal(neighbour, 101);
    neighbour.destroy();
    neighbours_peer.destroy();
    add_neighbour();
  }
  is_done = true;
  poller.reset();
  EXPECT_EQ(ids_of(taken), ids_from(0, kRounds));
}

}  // namespace
}  // namespace weir::contract
