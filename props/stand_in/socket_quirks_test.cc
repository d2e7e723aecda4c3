// The socket layer on the verbs backend, where an adapter or a kernel has a quirk.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "backends/linux/runtime.h"
#include "backends/verbs/transport.h"
#include "core/socket/progress.h"
#include "props/pattern/pattern.h"
#include "props/stand_in/device_address.h"
#include "props/stand_in/threads.h"
#include "props/stand_in/vendors.h"
#include "weir/stack.h"

namespace weir::stand_in {
namespace {

using namespace std::chrono_literals;
using Data = std::vector<std::byte>;
using props::pattern;

constexpr Duration kPatience = 10s;

// Both ends of a connection on a device with those quirks, which last as long as this does.
class Connection {
 public:
  explicit Connection(const Quirks& wanted, const FabricOptions& connectors = {},
                      const sockets::Tuning& tuning = {})
      : quirks_(wanted), progress_(transport_, runtime_, tuning) {
    listener.set_accept_timeout(kPatience);
    client = stack.connect(listener.local_address(), {}, connectors).value();
    client.set_send_timeout(kPatience);
    client.set_receive_timeout(kPatience);
  }

  Socket accept() {
    Socket server = listener.accept().value();
    server.set_receive_timeout(kPatience);
    return server;
  }

  std::size_t grown_bytes() { return progress_.grown_bytes(); }

 private:
  struct InForce {
    explicit InForce(const Quirks& wanted) { quirks = wanted; }
    ~InForce() { quirks = {}; }
  };

  InForce quirks_;
  os::Runtime runtime_;
  verbs::Transport transport_;
  sockets::Progress progress_;

 public:
  Stack stack{progress_};
  Listener listener = stack.listen(any_port()).value();
  Socket client;
};

Data receive(Socket& socket, std::size_t length) {
  Data data(length);
  data.resize(socket.receive(data, {.wait_all = true}).value());
  return data;
}

// Sends in pieces of every kind and closes at once, so that the end follows data in one batch.
void expect_whole_stream(const Quirks& wanted, std::size_t length) {
  Connection connection(wanted);
  const Data data = pattern(length);
  const std::jthread sender([&] {
    ConstBytes rest = data;
    for (std::size_t i = 0; !rest.empty(); ++i) {
      const Result<std::size_t> sent =
          connection.client.send(rest.first(std::min(piece_length(i), rest.size())));
      ASSERT_TRUE(sent) << sent.error().message();
      rest = rest.subspan(*sent);
    }
    connection.client.close();
  });
  Socket server = connection.accept();
  EXPECT_TRUE(receive(server, length) == data);
  EXPECT_EQ(receive(server, 1), Data{});
}

TEST(SocketQuirks, AStreamArrivesWholeOnEveryFaultyProvider) {
  for (const Fault& fault : kFaults) {
    SCOPED_TRACE(fault.name);
    expect_whole_stream(fault.quirks, 300'007);
  }
}

TEST(SocketQuirks, AStreamArrivesWholeOnIwarp) {
  expect_whole_stream({.vendor_id = kIntel, .link = Link::kIwarp}, 300'007);
}

TEST(SocketQuirks, OnIwarpACloseLeavesTcpTimeToSendTheTail) {
  expect_whole_stream({.vendor_id = kIntel, .link = Link::kIwarp, .leaves_bytes_to_tcp = true},
                      900);
}

TEST(SocketQuirks, AWriteOfNoBytesHasARealKey) {
  Connection connection({.refuses_key_zero = true});
  Socket server = connection.accept();
  connection.client.send(pattern(10)).value();
  EXPECT_TRUE(connection.client.drain());
  EXPECT_TRUE(connection.client.shutdown(Shutdown::kSend));
  EXPECT_EQ(receive(server, 11), pattern(10));
}

TEST(SocketQuirks, TheFirstBytesEndAHandshakeWhoseLastMessageWasLost) {
  Connection connection({.loses_ready_to_use = true});
  connection.client.send(pattern(10)).value();
  Socket server = connection.accept();
  EXPECT_EQ(receive(server, 10), pattern(10));
}

// Whether drain() vouches for bytes that the peer read before it closed.
bool drains_after_the_peer_closed(std::uint32_t vendor_id) {
  constexpr int kChangesOfState = 2 * 4;  // At each end, the last is to the error state.
  std::atomic<int> changes = 0;
  std::promise<void> flushed;
  const auto count = [&](std::string_view name) {
    if (name == "ibv_modify_qp" && ++changes == kChangesOfState) flushed.set_value();
  };
  Connection connection(
      {.vendor_id = vendor_id, .flushes_in_software = true, .before_slow_call = count});
  Socket server = connection.accept();
  connection.client.send(pattern(10)).value();
  EXPECT_EQ(receive(server, 10), pattern(10));
  server.close();
  EXPECT_EQ(receive(connection.client, 1), Data{});
  EXPECT_EQ(flushed.get_future().wait_for(kPatience), std::future_status::ready);
  return static_cast<bool>(connection.client.drain());
}

TEST(SocketQuirks, AFlushInSoftwareIsNotTakenForALoss) {
  EXPECT_TRUE(drains_after_the_peer_closed(kBroadcom));
  EXPECT_FALSE(drains_after_the_peer_closed(kMellanox));  // So the quirk does bite.
}

TEST(SocketQuirks, EachEndRegistersTwoRegions) {
  Connection connection({.vendor_id = kMana});  // With no inline data, it needs scratch memory too.
  const Socket server = connection.accept();
  EXPECT_EQ(regions_with(IBV_ACCESS_LOCAL_WRITE), 4);
  EXPECT_EQ(regions_with(IBV_ACCESS_RELAXED_ORDERING), 0);
}

TEST(SocketQuirks, RelaxedOrderingIsForOneEndsTwoBuffersAndNotItsTable) {
  Connection connection({}, {.relaxed_ordering = true});
  const Socket server = connection.accept();
  EXPECT_EQ(regions_with(IBV_ACCESS_RELAXED_ORDERING), 2);
  EXPECT_EQ(regions_with(IBV_ACCESS_REMOTE_WRITE), 3);
  EXPECT_EQ(regions_with(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING), 1);
}

// A reader goes to sleep and is woken, while another connection's `call` stands still.
void expect_wake_up_during(std::string_view call) {
  std::atomic<bool> is_armed = false;
  std::promise<void> entered;
  std::promise<void> woken;
  Connection connection({.before_slow_call = [&](std::string_view name) {
    if (name != call || !is_armed.exchange(false)) return;
    entered.set_value();
    EXPECT_EQ(woken.get_future().wait_for(kPatience / 2), std::future_status::ready) << call;
  }});
  Socket server = connection.accept();
  is_armed = true;
  const std::jthread other([&] {
    connection.stack.connect(connection.listener.local_address()).value();
    connection.accept();
  });
  entered.get_future().wait();
  const std::jthread sender([&] {
    std::this_thread::sleep_for(50ms);
    connection.client.send(pattern(10)).value();
  });
  EXPECT_EQ(receive(server, 10), pattern(10));
  woken.set_value();
}

// The idle time is so short that recalls cross the next bytes, on real threads.
TEST(SocketQuirks, RingsGrowAndShrinkUnderFitfulTrafficAndEndAtTheirFirstSize) {
  Connection connection({}, {}, {.buffers = {.idle = 2ms}});
  connection.accept();
  const Data data = pattern(300'000);
  std::array<Socket, 4> near;
  std::array<Socket, 4> far;
  for (std::size_t i = 0; i < near.size(); ++i) {
    near[i] = connection.stack.connect(connection.listener.local_address()).value();
    far[i] = connection.accept();
  }
  constexpr std::size_t kRounds = 24;
  {
    const std::jthread sender([&] {
      for (std::size_t round = 0; round < kRounds; ++round) {
        near[round % near.size()].send(data).value();
        std::this_thread::sleep_for(round * 7 % 11 * 1ms);
      }
    });
    for (std::size_t round = 0; round < kRounds; ++round) {
      if (round % 8 == 7) std::this_thread::sleep_for(50ms);
      EXPECT_TRUE(receive(far[round % far.size()], data.size()) == data);
    }
  }
  const Duration deadline = connection.stack.now() + kPatience;
  while (connection.grown_bytes() != 0 && connection.stack.now() < deadline) {
    std::this_thread::sleep_for(5ms);
  }
  EXPECT_EQ(connection.grown_bytes(), 0);
}

TEST(SocketQuirks, OnQedrNoQueueIsPolledForADestroyedQueuePair) {
  Connection connection({.vendor_id = 0x1077, .polls_through_queue_pairs = true});
  std::vector<Socket> sockets;
  sockets.push_back(connection.accept());
  for (int round = 0; round < 20; ++round) {
    Socket near = connection.stack.connect(connection.listener.local_address()).value();
    Socket far = connection.accept();
    near.send(pattern(10)).value();
    EXPECT_EQ(receive(far, 10), pattern(10));
    if (round % 2 == 0) continue;
    sockets.push_back(std::move(near));
    sockets.push_back(std::move(far));
  }
}

TEST(SocketQuirks, AConnectTimesOutThoughTheKernelHoldsOnToIt) {
  std::atomic<bool> is_armed = false;
  std::promise<void> given_up;
  Connection connection({.before_slow_call = [&](std::string_view name) {
    if (name != "rdma_connect" || !is_armed.exchange(false)) return;
    EXPECT_EQ(given_up.get_future().wait_for(kPatience), std::future_status::ready);
  }});
  is_armed = true;
  const Result<Socket> socket =
      connection.stack.connect(connection.listener.local_address(), {}, 200ms);
  given_up.set_value();
  EXPECT_EQ(socket.error().code(), std::errc::timed_out);
}

TEST(SocketQuirks, NoStepOfSetUpOrTeardownDelaysAWakeUp) {
  for (const char* call : {"rdma_resolve_route", "ibv_create_qp", "ibv_reg_mr", "ibv_modify_qp",
                           "rdma_destroy_id", "ibv_destroy_qp"}) {
    expect_wake_up_during(call);
  }
}

}  // namespace
}  // namespace weir::stand_in
