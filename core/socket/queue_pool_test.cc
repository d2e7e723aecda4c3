#include "core/socket/queue_pool.h"

#include <string>
#include <vector>

#include "core/socket/two_hosts_test.h"

namespace weir {
namespace {

using namespace std::chrono_literals;

class QueuePoolTest : public TwoHosts {
 protected:
  using Sockets = std::vector<Socket>;

  // As Soft-RoCE does, which leaves the most to the socket layer.
  QueuePoolTest() : TwoHosts({.purges_completions = false}) {}

  void with_pairs(std::size_t count, const std::function<void(Stack&, Sockets&, Sockets&)>& test) {
    on_server([&](Stack& stack) {
      listener_ = stack.listen(address_).value();
      Sockets near(count);
      Sockets far(count);
      for (std::size_t i = 0; i < count; ++i) reconnect(stack, near[i], far[i]);
      test(stack, near, far);
    });
    run();
  }

  void reconnect(Stack& stack, Socket& near, Socket& far) {
    near = stack.connect(address_).value();
    far = listener_.accept().value();
  }

  std::size_t queues() { return simulation().resources(server_).completion_queues; }

  Listener listener_;
};

TEST_F(QueuePoolTest, HundredsOfConnectionsShareAFewQueuesWhichGoWithThem) {
  with_pairs(100, [this](Stack& stack, Sockets& near, Sockets& far) {
    EXPECT_LE(queues(), 12U);
    near.clear();
    far.clear();
    stack.sleep_for(1s);
    EXPECT_EQ(queues(), 0U);
  });
}

TEST_F(QueuePoolTest, AQueueHoldsAllThatItsMembersCanLeaveInIt) {
  with_pairs(20, [this](Stack& stack, Sockets& near, Sockets& /*far*/) {
    for (int message = 0; message < 200; ++message) {
      for (Socket& socket : near) ASSERT_TRUE(socket.send(bytes_of(std::string(20, 'x'))));
      for (Socket& socket : near) ASSERT_TRUE(socket.status());  // So that none is gathered.
    }
    for (Socket& socket : near) socket.abort();  // Every receive is then flushed.
    stack.sleep_for(1s);
    EXPECT_EQ(simulation().counters().cq_overruns, 0U);
  });
}

TEST_F(QueuePoolTest, ASleeperWakesThoughABusyNeighbourTakesItsCompletion) {
  with_pairs(8, [this](Stack& stack, Sockets& near, Sockets& far) {
    std::size_t woken = 0;
    for (std::size_t i = 0; i < 7; ++i) {
      on_server([&, i](Stack&) {
        if (receive_text(far[i]) == std::to_string(i)) ++woken;
      });
    }
    stack.sleep_for(kAWhile);
    for (std::size_t i = 0; i < 7; ++i) {
      ASSERT_TRUE(near[i].send(bytes_of(std::to_string(i))));
      for (const Duration end = stack.now() + 100us; stack.now() < end;) {
        receive_text(far[7], 1, {.dont_wait = true});
      }
      EXPECT_EQ(woken, i + 1);
    }
  });
}

TEST_F(QueuePoolTest, AQueuePairGetsNothingOfTheLastOneWithItsNumber) {
  with_pairs(8, [this](Stack& stack, Sockets& near, Sockets& far) {
    for (int round = 0; round < 10; ++round) {
      ASSERT_TRUE(near[6].send(bytes_of("stale")));
      near[6].abort();
      far[6].abort();
      reconnect(stack, near[6], far[6]);
      ASSERT_TRUE(near[6].send(bytes_of("fresh")));
      EXPECT_EQ(receive_text(far[6]), "fresh");
    }
  });
}

}  // namespace
}  // namespace weir
