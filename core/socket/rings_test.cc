#include <string>
#include <vector>

#include "core/socket/two_hosts_test.h"

namespace weir {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kKiB = 1024;

class RingsTest : public TwoHosts {
 protected:
  std::size_t locked(sim::HostId host) { return simulation().resources(host).locked_bytes; }

  void send_bulk(Socket& socket) { EXPECT_EQ(socket.send(bytes_of(bulk_)).value(), bulk_.size()); }

  void receive_bulk(Socket& socket) {
    EXPECT_TRUE(receive_text(socket, bulk_.size(), {.wait_all = true}) == bulk_);
  }

  const std::string bulk_ = bulk(8192 * kKiB);
};

TEST_F(RingsTest, SmallMessagesLeaveThemSmall) {
  const std::string message(200, 'm');
  const Program chat = [&](Stack&, Socket& socket) {
    for (int i = 0; i < 1000; ++i) {
      ASSERT_TRUE(socket.send(bytes_of(message)));
      ASSERT_EQ(receive_text(socket, message.size(), {.wait_all = true}), message);
    }
    EXPECT_EQ(socket.options().send_buffer_bytes + socket.options().receive_buffer_bytes,
              32 * kKiB);
    EXPECT_LE(locked(server_), 64 * kKiB);
  };
  connect(chat, chat);
}

TEST_F(RingsTest, GrowUnderLoadAndShrinkAfterIt) {
  connect(
      [this](Stack& stack, Socket& socket) {
        send_bulk(socket);
        EXPECT_EQ(socket.options().send_buffer_bytes, 4096 * kKiB);
        stack.sleep_for(4s);
        EXPECT_LE(locked(client_), 64 * kKiB);
        for (int i = 0; i < 200; ++i) {
          ASSERT_TRUE(socket.send(bytes_of(bulk_).first(8 * kKiB)));
          stack.sleep_for(1s);
        }
      },
      [this](Stack&, Socket& socket) {
        receive_bulk(socket);
        EXPECT_GE(socket.options().receive_buffer_bytes, 256 * kKiB);
        EXPECT_EQ(receive_text(socket, 1600 * kKiB, {.wait_all = true}).size(), 1600 * kKiB);
        EXPECT_LE(locked(server_), 64 * kKiB);
      });
}

TEST_F(RingsTest, ConnectionsThatFallSilentGiveTheirMemoryBackAndGrowAgain) {
  static constexpr std::size_t kConnections = 40;
  const std::string text = bulk(2'000'000);
  const auto bring_and_rest = [&](Stack& stack, sim::HostId host, std::vector<Socket>& sockets) {
    const std::size_t at_first = locked(host);
    for (int round = 0; round < 2; ++round) {
      for (Socket& socket : sockets) {
        if (host == client_) {
          EXPECT_TRUE(socket.send(bytes_of(text)));
        } else {
          EXPECT_TRUE(receive_text(socket, text.size(), {.wait_all = true}) == text);
        }
      }
      EXPECT_GT(locked(host), at_first + 1024 * kKiB);
      stack.sleep_for(4s);
      EXPECT_EQ(locked(host), at_first);
      stack.sleep_for(1s);
    }
  };
  on_server([&](Stack& stack) {
    Listener listener = stack.listen(address_).value();
    std::vector<Socket> sockets(kConnections);
    for (Socket& socket : sockets) socket = listener.accept().value();
    bring_and_rest(stack, server_, sockets);
  });
  on_client([&](Stack& stack) {
    std::vector<Socket> sockets(kConnections);
    for (Socket& socket : sockets) socket = stack.connect(address_).value();
    bring_and_rest(stack, client_, sockets);
  });
  run();
}

// The check that finds the ring idle may itself reap bytes that no tick has seen yet.
TEST_F(RingsTest, ShrinkAlthoughBytesArriveJustBeforeTheyAreFoundIdle) {
  const std::string text = bulk(1'000'000);
  const std::string late = bulk(20'000);
  const auto each_round = [](Stack& stack, auto round) {
    for (Duration delay = 1990ms; delay < 2030ms; delay += 2ms) {
      stack.sleep_for(10s - stack.now() % 10s);
      round(delay);
    }
  };
  connect(
      [&](Stack& stack, Socket& socket) {
        each_round(stack, [&](Duration delay) {
          EXPECT_TRUE(socket.send(bytes_of(text)));
          stack.sleep_for(delay);
          EXPECT_TRUE(socket.send(bytes_of(late)));
        });
        EXPECT_EQ(receive_text(socket), "");
      },
      [&](Stack& stack, Socket& socket) {
        each_round(stack, [&](Duration delay) {
          EXPECT_TRUE(receive_text(socket, text.size(), {.wait_all = true}) == text);
          stack.sleep_for(8s);
          EXPECT_EQ(socket.options().receive_buffer_bytes, 16 * kKiB) << delay.count();
          EXPECT_TRUE(receive_text(socket, late.size(), {.wait_all = true}) == late);
        });
      });
}

TEST_F(RingsTest, ARingWhosePeerHasGoneIsGivenBackWithItsBytesKept) {
  const std::string text = bulk(2'000'000);
  connect([&](Stack&, Socket& socket) { EXPECT_TRUE(socket.send(bytes_of(text))); },
          [&](Stack& stack, Socket& socket) {
            stack.sleep_for(4s);
            EXPECT_LE(locked(server_), 36 * kKiB);
            EXPECT_TRUE(receive_text(socket, 2 * text.size(), {.wait_all = true}) == text);
          });
}

TEST_F(RingsTest, SizesThatTheProgramSetStay) {
  const auto expect_fixed = [](Socket& socket) {
    EXPECT_EQ(socket.options().send_buffer_bytes, 20'000U);
    EXPECT_EQ(socket.options().receive_buffer_bytes, 30'001U);
  };
  connect([&](Stack&, Socket& socket) { send_bulk(socket), expect_fixed(socket); },
          [&](Stack&, Socket& socket) { receive_bulk(socket), expect_fixed(socket); },
          {.send_buffer_bytes = 20'000, .receive_buffer_bytes = 30'001});
}

TEST_F(RingsTest, MegabytesAreTakenBeforeAnyIsRead) {
  connect(
      [this](Stack&, Socket& socket) {
        socket.set_send_timeout(kAWhile);
        for (int i = 0; i < 48; ++i) {
          ASSERT_EQ(socket.send(bytes_of(bulk_).first(64 * kKiB)).value(), 64 * kKiB);
        }
      },
      [](Stack& stack, Socket&) { stack.sleep_for(1s); });
}

TEST(BufferPolicy, MemoryIsAmpleForOnlyAFewLargeRings) {
  const sockets::BufferPolicy policy;
  EXPECT_TRUE(policy.is_memory_ample(60 << 20, SIZE_MAX));
  EXPECT_FALSE(policy.is_memory_ample(61 << 20, SIZE_MAX));
  EXPECT_FALSE(policy.is_memory_ample(0, 8 << 20));
}

TEST_F(RingsTest, APeerThatDoesNotReadGetsNoLargeRingUnderALowLimit) {
  simulation().set_locked_memory_limit(client_, 8192 * kKiB);
  connect(
      [this](Stack&, Socket& socket) {
        socket.set_send_timeout(kAWhile);
        EXPECT_LE(socket.send(bytes_of(bulk_)).value(), (256 + 32) * kKiB);
        EXPECT_EQ(socket.options().send_buffer_bytes, 256 * kKiB);
      },
      [](Stack& stack, Socket&) { stack.sleep_for(1s); });
}

TEST_F(RingsTest, GrowthLeavesRoomUnderTheLockedMemoryLimit) {
  simulation().set_locked_memory_limit(server_, 400 * kKiB);
  simulation().set_locked_memory_limit(client_, 64 * kKiB);
  connect([this](Stack&, Socket& socket) { send_bulk(socket); },
          [this](Stack&, Socket& socket) {
            receive_bulk(socket);
            EXPECT_LE(locked(server_), (200 + 64) * kKiB);
          });
}

TEST(BufferPolicy, AReceiveBufferGrowsOnlyWhenTightAndQuick) {
  const sockets::BufferPolicy policy;
  EXPECT_EQ(policy.next_receive_bytes(64 * kKiB, true, 1ms), 256 * kKiB);
  EXPECT_EQ(policy.next_receive_bytes(256 * kKiB, true, 1ms), 512 * kKiB);
  EXPECT_EQ(policy.next_receive_bytes(64 * kKiB, false, 1ms), 64 * kKiB);
  EXPECT_EQ(policy.next_receive_bytes(64 * kKiB, true, 500ms), 64 * kKiB);
  EXPECT_EQ(policy.next_receive_bytes(64 * kKiB, true, 1s), 8 * kKiB);
}

}  // namespace
}  // namespace weir
