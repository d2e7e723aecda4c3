#include "core/socket/progress.h"

#include <vector>

#include "core/socket/blocking.h"
#include "core/socket/two_hosts_test.h"

namespace weir::sockets {
namespace {

using std::errc;
using namespace std::chrono_literals;

class ProgressTest : public TwoHosts {
 protected:
  // One process with both hosts' transports.
  void with_progress(const std::function<void(Progress&, Stack&)>& test) {
    simulation().spawn(server_, "the process", [&] {
      Progress progress({&simulation().transport(server_), &simulation().transport(client_)},
                        simulation().runtime(server_));
      Stack stack(progress);
      test(progress, stack);
      progress.finish();
    });
    run();
  }

  static Address address(const char* text) { return Address::parse(text).value(); }
};

TEST_F(ProgressTest, AWildcardListenerTakesClientsOfEveryTransport) {
  with_progress([](Progress&, Stack& stack) {
    Listener listener = stack.listen(address("0.0.0.0:7471")).value();
    for (const Address& server : {address("192.0.2.1:7471"), address("192.0.2.2:7471")}) {
      Socket near = stack.connect(server).value();
      Socket far = listener.accept().value();
      EXPECT_EQ(far.local_address(), server);
      EXPECT_TRUE(far.send(bytes_of("hello")));
      EXPECT_EQ(receive_text(near), "hello");
    }
  });
}

TEST_F(ProgressTest, AnAddressThatIsNotLoopbackGoesToTheFirstTransport) {
  with_progress([](Progress& progress, Stack& stack) {
    Listener listener = stack.listen(address("192.0.2.1:7471")).value();
    EXPECT_EQ(code_of(stack.listen(address("0.0.0.0:7471"))), errc::address_in_use);
    EXPECT_EQ(code_of(stack.listen(address("192.0.2.9:7471"))), errc::address_not_available);
    const auto near =
        Connection::connect(progress, listener.local_address(), {}, address("192.0.2.1:99"))
            .value();
    EXPECT_TRUE(blocking::connect(*near, kForever));
    EXPECT_EQ(listener.accept().value().peer_address(), address("192.0.2.1:99"));
  });
}

TEST_F(ProgressTest, FinishCountsTheBytesThatWereGivenUp) {
  with_progress([this](Progress& progress, Stack& stack) {
    const Options small{.send_buffer_bytes = 1000, .receive_buffer_bytes = 100};
    Listener listener = stack.listen(address_, small).value();
    Socket near = stack.connect(address_, small).value();
    const Socket far = listener.accept().value();
    EXPECT_TRUE(near.send(bytes_of(bulk(700))));
    near.close();
    stack.sleep_for(Connection::kOrphanPatience + 2s);
    EXPECT_EQ(progress.finish(), 600U);
    EXPECT_EQ(progress.finish(), 0U);
  });
}

TEST_F(ProgressTest, AnIdleConnectionLeavesNothingToHappen) {
  Socket near;
  Socket far;
  Progress progress(simulation().transport(server_), simulation().runtime(server_));
  simulation().spawn(server_, "the process", [&] {
    Stack stack(progress);
    Listener listener = stack.listen(address_).value();
    near = stack.connect(address_).value();
    far = listener.accept().value();
    EXPECT_TRUE(near.send(bytes_of(bulk(2'000'000))));
  });
  EXPECT_TRUE(simulation().settle(10s));
  EXPECT_EQ(far.options().receive_buffer_bytes, 16U * 1024);
  simulation().unwind();
}

TEST_F(ProgressTest, SetUpAndDestructionDelayNoWakeUp) {
  bool is_done = false;
  on_server([&](Stack& stack) {
    const Listener listener = stack.listen(address_.with_port(99)).value();
    while (!is_done) EXPECT_TRUE(stack.connect(address_.with_port(99)));
  });
  connect(
      [&](Stack& stack, Socket& socket) {
        stack.sleep_for(kAWhile);  // Until the server has its own end.
        for (int round = 0; round < 200; ++round) {
          stack.sleep_for(330us);  // The server is asleep by then.
          const Duration start = stack.now();
          EXPECT_TRUE(socket.send(bytes_of("x")));
          EXPECT_EQ(receive_text(socket), "x");
          // Simulated. One firmware command takes longer.
          EXPECT_LT(stack.now() - start, 50us) << "in round " << round;
        }
        is_done = true;
      },
      [](Stack&, Socket& socket) {
        while (receive_text(socket) == "x") EXPECT_TRUE(socket.send(bytes_of("x")));
      });
}

}  // namespace
}  // namespace weir::sockets
