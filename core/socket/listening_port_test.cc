#include <vector>

#include "core/socket/two_hosts_test.h"

namespace weir {
namespace {

using std::errc;
using namespace std::chrono_literals;

using SetUpTest = TwoHosts;

TEST_F(SetUpTest, OneTaskConnectsToItselfAndThenAccepts) {
  on_server([this](Stack& stack) {
    const Options options{1000, 2000, 9, 10, 11};
    Listener listener = stack.listen(address_.with_port(0), options).value();
    const Socket near = stack.connect(listener.local_address()).value();
    const Socket far = listener.accept().value();
    EXPECT_EQ(near.local_address(), far.peer_address());
    EXPECT_EQ(far.options().receive_buffer_bytes, 2000U);
    EXPECT_EQ(far.options().send_queue_size, 9U);
    EXPECT_EQ(far.options().receive_queue_size, 10U);
    EXPECT_EQ(far.options().inline_bytes, 11U);
  });
  run();
}

TEST_F(SetUpTest, ImpossibleSizesAreRefused) {
  on_server([this](Stack& stack) {
    for (const Options& options : std::vector<Options>{{.send_buffer_bytes = 1},
                                                       {.receive_buffer_bytes = (1U << 29) + 1},
                                                       {.send_queue_size = 7},
                                                       {.receive_queue_size = 65535},
                                                       {.inline_bytes = 1025}}) {
      EXPECT_EQ(code_of(stack.listen(address_, options)), errc::invalid_argument);
      EXPECT_EQ(code_of(stack.connect(address_, options)), errc::invalid_argument);
    }
    for (const FabricOptions& fabric : {FabricOptions{.ack_timeout = 0s}, {.ack_timeout = 3h}}) {
      EXPECT_EQ(code_of(stack.listen(address_, {}, fabric)), errc::invalid_argument);
      EXPECT_EQ(code_of(stack.connect(address_, {}, fabric)), errc::invalid_argument);
    }
  });
  run();
}

TEST_F(SetUpTest, ARefusalOutlastsLaterCalls) {
  on_client([this](Stack& stack) {
    Socket socket = stack.start_connect(address_).value();
    EXPECT_EQ(code_of(socket.shutdown(Shutdown::kSend)), errc::not_connected);
    PollEntry entry{.socket = &socket, .wanted = {.writable = true}};
    EXPECT_EQ(stack.poll({&entry, 1}).value(), 1U);
    EXPECT_TRUE(entry.ready.failed);
    EXPECT_EQ(code_of(socket.send(bytes_of("x"))), errc::connection_refused);
    EXPECT_EQ(code_of(socket.status()), errc::connection_refused);
  });
  run();
}

TEST_F(SetUpTest, ConnectAndAcceptTimeOut) {
  simulation().set_partitioned(client_, server_, true);
  on_server([this](Stack& stack) {
    Listener listener = stack.listen(address_).value();
    listener.set_accept_timeout(kAWhile);
    EXPECT_EQ(code_of(listener.accept()), errc::operation_would_block);
    listener.set_accept_timeout(kForever);
    listener.set_nonblocking(true);
    EXPECT_EQ(code_of(listener.accept()), errc::operation_would_block);
  });
  on_client([this](Stack& stack) {
    EXPECT_EQ(code_of(stack.connect(address_, {}, kAWhile)), errc::timed_out);
    EXPECT_LT(stack.now(), 2 * kAWhile);
  });
  run();
}

TEST_F(SetUpTest, AFullBacklogRefusesAndAClosedListenerResets) {
  on_server([this](Stack& stack) {
    Listener listener = stack.listen(address_, {}, 1).value();
    Socket queued = stack.connect(address_).value();
    EXPECT_EQ(code_of(stack.connect(address_)), errc::connection_refused);
    PollEntry entry{.listener = &listener, .wanted = {.readable = true}};
    EXPECT_EQ(stack.poll({&entry, 1}).value(), 1U);
    listener = Listener();
    EXPECT_EQ(receive_text(queued), failure(errc::connection_reset));
  });
  run();
}

TEST_F(SetUpTest, AListenerTellsWhyItRefusedAndThenGoesOn) {
  simulation().refuse_registration(server_, 1);
  on_server([this](Stack& stack) {
    Listener listener = stack.listen(address_).value();
    EXPECT_EQ(code_of(listener.accept()), errc::not_enough_memory);
    EXPECT_TRUE(listener.accept());
  });
  on_client([this](Stack& stack) {
    EXPECT_EQ(code_of(stack.connect(address_)), errc::connection_refused);
    EXPECT_TRUE(stack.connect(address_));
  });
  run();
}

TEST_F(SetUpTest, ADeadDeviceWakesAccept) {
  simulation().at(kAWhile, [this] { simulation().fail_device(server_); });
  on_server([this](Stack& stack) {
    EXPECT_EQ(code_of(stack.listen(address_).value().accept()), errc::network_down);
  });
  run();
}

class SmallDeviceTest : public TwoHosts {
 protected:
  SmallDeviceTest() : TwoHosts({.max_queue_depth = 8, .max_inline_bytes = 0, .is_iwarp = true}) {}
};

TEST_F(SmallDeviceTest, SizesAreClampedAndBytesStillFlow) {
  const std::string text(5000, 'w');
  connect(
      [&](Stack&, Socket& socket) {
        EXPECT_EQ(socket.options().send_queue_size, 8U);
        EXPECT_EQ(socket.options().receive_queue_size, 1U);
        EXPECT_EQ(socket.options().inline_bytes, 0U);
        EXPECT_TRUE(socket.send(bytes_of(text)));
      },
      [&](Stack&, Socket& socket) {
        EXPECT_EQ(receive_text(socket, 6000, {.wait_all = true}), text);
      },
      {.send_buffer_bytes = 101, .receive_buffer_bytes = 77});
}

}  // namespace
}  // namespace weir
