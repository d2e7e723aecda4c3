#include <array>

#include "core/socket/connection.h"
#include "core/socket/two_hosts_test.h"

namespace weir {
namespace {

using std::errc;
using namespace std::chrono_literals;

class ConnectionTest : public TwoHosts {
 protected:
  static constexpr Options kSmall{.send_buffer_bytes = 100, .receive_buffer_bytes = 100};

  static void idle(Stack& stack, Socket&) { stack.sleep_for(1s); }
};

TEST_F(ConnectionTest, AHalfCloseLeavesTheOtherDirectionOpen) {
  connect(
      [](Stack&, Socket& socket) {
        const std::array pieces{bytes_of("que"), bytes_of(""), bytes_of("stion")};
        EXPECT_EQ(socket.send_vector(pieces).value(), 8U);
        EXPECT_TRUE(socket.shutdown(Shutdown::kSend));
        EXPECT_EQ(code_of(socket.send(bytes_of("more"))), errc::broken_pipe);
        EXPECT_EQ(receive_text(socket, 100, {.wait_all = true}), "answer");
        EXPECT_EQ(socket.statistics().bytes_received, 6U);
      },
      [](Stack&, Socket& socket) {
        EXPECT_EQ(receive_text(socket, 100, {.wait_all = true}), "question");
        EXPECT_EQ(receive_text(socket), "");
        EXPECT_TRUE(socket.send(bytes_of("answer")));
      });
}

TEST_F(ConnectionTest, PeekLeavesTheBytesAndStopsAtAFullBuffer) {
  connect([](Stack&, Socket& socket) { EXPECT_TRUE(socket.send(bytes_of(std::string(150, 'x')))); },
          [](Stack&, Socket& socket) {
            EXPECT_EQ(receive_text(socket, 150, {.peek = true, .wait_all = true}).size(), 100U);
            EXPECT_EQ(receive_text(socket, 200, {.wait_all = true}).size(), 150U);
          },
          kSmall);
}

TEST_F(ConnectionTest, ACallThatMayNotWaitReturnsWhatItMoved) {
  connect(
      [](Stack& stack, Socket& socket) {
        EXPECT_EQ(receive_text(socket, 1, {.dont_wait = true}),
                  failure(errc::operation_would_block));
        socket.set_receive_timeout(100ms);
        const Duration start = stack.now();
        EXPECT_EQ(receive_text(socket), failure(errc::operation_would_block));
        EXPECT_EQ(std::chrono::floor<std::chrono::milliseconds>(stack.now() - start), 100ms);

        socket.set_send_timeout(kAWhile);
        EXPECT_EQ(socket.send(bytes_of(std::string(1000, 'x'))).value(), 200U);
        EXPECT_EQ(code_of(socket.drain()), errc::operation_would_block);
        socket.set_send_timeout(kForever);
        socket.set_nonblocking(true);
        EXPECT_EQ(code_of(socket.send(bytes_of("x"))), errc::operation_would_block);
      },
      idle, kSmall);
}

TEST_F(ConnectionTest, ShuttingTheInputOnlyStopsTheWait) {
  connect(
      [](Stack& stack, Socket& socket) {
        EXPECT_TRUE(socket.shutdown(Shutdown::kReceive));
        EXPECT_EQ(receive_text(socket), "");
        stack.sleep_for(2 * kAWhile);
        EXPECT_EQ(receive_text(socket), "late");
      },
      [](Stack& stack, Socket& socket) {
        stack.sleep_for(kAWhile);
        EXPECT_TRUE(socket.send(bytes_of("late")));
      });
}

TEST_F(ConnectionTest, ABurstArrivesThoughItsSenderNeverCallsAgain) {
  connect(
      [](Stack& stack, Socket& socket) {
        for (int i = 0; i < 1000; ++i) ASSERT_TRUE(socket.send(bytes_of("x")));
        stack.sleep_for(1s);
        EXPECT_LT(socket.statistics().data_messages_sent, 100U);
      },
      [](Stack&, Socket& socket) {
        socket.set_receive_timeout(kAWhile);
        EXPECT_EQ(receive_text(socket, 1000, {.wait_all = true}).size(), 1000U);
      });
}

TEST_F(ConnectionTest, AnAbortIsAResetBehindTheBytesThatArrived) {
  connect(
      [](Stack&, Socket& socket) {
        EXPECT_TRUE(socket.send(bytes_of("some")));
        EXPECT_TRUE(socket.drain());
        socket.abort();
      },
      [](Stack&, Socket& socket) {
        EXPECT_EQ(receive_text(socket, 100, {.wait_all = true}), "some");
        EXPECT_EQ(receive_text(socket), failure(errc::connection_reset));
        EXPECT_EQ(code_of(socket.status()), errc::connection_reset);
      });
}

TEST_F(ConnectionTest, ClosingWithUnreadBytesResetsThePeer) {
  connect(
      [](Stack&, Socket& socket) {
        EXPECT_TRUE(socket.send(bytes_of("unread")));
        EXPECT_EQ(receive_text(socket), failure(errc::connection_reset));
      },
      idle);
}

TEST_F(ConnectionTest, BothEndsCanCloseWithFullBuffers) {
  const auto fill_and_close = [](Stack& stack, Socket& socket) {
    EXPECT_TRUE(socket.send(bytes_of(std::string(200, 'x'))));
    stack.sleep_for(kAWhile);
  };
  connect(fill_and_close, fill_and_close, kSmall);
  EXPECT_LT(simulation().now(), 1s);
}

// The bytes lost, the peer must not take the end for a clean one.
class SlowReaderTest : public ConnectionTest {
 protected:
  static void read_slowly(Stack& stack, Socket& socket) {
    for (int half = 0; half < 4; ++half) {
      stack.sleep_for(sockets::Connection::kOrphanPatience - 1s);
      EXPECT_EQ(receive_text(socket, 50).size(), 50U);
    }
    EXPECT_EQ(receive_text(socket), "");
  }

  void expect_reset_after(Duration reader_delay, Duration writer_lifetime) {
    connect(
        [=](Stack& stack, Socket& socket) {
          EXPECT_TRUE(socket.send(bytes_of(std::string(200, 'x'))));
          socket.close();
          stack.sleep_for(writer_lifetime);
        },
        [=](Stack& stack, Socket& socket) {
          stack.sleep_for(reader_delay);
          EXPECT_EQ(receive_text(socket, 200, {.wait_all = true}).size(), 100U);
          EXPECT_EQ(receive_text(socket), failure(errc::connection_reset));
        },
        kSmall);
  }
};

TEST_F(SlowReaderTest, ExitGivesUp) {
  expect_reset_after(sockets::Connection::kOrphanPatience + 1s, 0s);
}

TEST_F(SlowReaderTest, AClosedConnectionGivesUp) {
  expect_reset_after(sockets::Connection::kOrphanPatience + 1s, 1000s);
}

TEST_F(SlowReaderTest, ExitGoesOnWhileItDelivers) {
  connect([](Stack&, Socket& socket) { EXPECT_TRUE(socket.send(bytes_of(bulk(200)))); },
          read_slowly, kSmall);
}

TEST_F(SlowReaderTest, AClosedConnectionGoesOnWhileItDelivers) {
  connect(
      [](Stack& stack, Socket& socket) {
        EXPECT_TRUE(socket.send(bytes_of(std::string(200, 'x'))));
        socket.close();
        stack.sleep_for(1000s);
      },
      read_slowly, kSmall);
}

TEST_F(ConnectionTest, ACutLinkTimesOut) {
  connect(
      [this](Stack& stack, Socket& socket) {
        stack.sleep_for(kAWhile);
        simulation().set_partitioned(client_, server_, true);
        EXPECT_TRUE(socket.send(bytes_of("lost")));
        EXPECT_EQ(code_of(socket.drain()), errc::timed_out);
        EXPECT_EQ(receive_text(socket), failure(errc::timed_out));
      },
      idle);
}

TEST_F(ConnectionTest, PollReportsWhatIsWantedAndEveryEnd) {
  connect(
      [](Stack& stack, Socket& socket) {
        Socket closed;
        std::array<PollEntry, 2> entries{{{.socket = &socket, .wanted = {.readable = true}}, {}}};
        EXPECT_EQ(stack.poll(entries, 0s).value(), 0U);
        EXPECT_EQ(stack.poll(entries, 1ms).value(), 0U);
        EXPECT_EQ(stack.poll(entries).value(), 1U);
        EXPECT_EQ(entries[0].ready, (Readiness{.readable = true}));

        entries[0].wanted = {};
        EXPECT_TRUE(socket.shutdown(Shutdown::kBoth));
        entries[1].socket = &closed;
        EXPECT_EQ(stack.poll(entries).value(), 2U);
        EXPECT_EQ(entries[0].ready, (Readiness{.hung_up = true}));
        EXPECT_EQ(entries[1].ready, (Readiness{.failed = true}));
      },
      [](Stack& stack, Socket& socket) {
        stack.sleep_for(kAWhile);
        EXPECT_TRUE(socket.send(bytes_of("x")));
      });
}

TEST_F(ConnectionTest, ASendThatFindsThePeerGoneWakesAnotherTasksPoll) {
  connect(
      [this](Stack& stack, Socket& socket) {
        stack.sleep_for(kAWhile);  // The peer has left by now, so no event is still to come.
        Readiness seen;
        on_client([&](Stack&) {
          PollEntry entry{.socket = &socket};
          EXPECT_TRUE(stack.poll({&entry, 1}, 10 * kAWhile));
          seen = entry.ready;
        });
        stack.sleep_for(kAWhile);
        EXPECT_TRUE(socket.send(bytes_of("x")));
        stack.sleep_for(kAWhile);
        EXPECT_TRUE(seen.failed);
        stack.sleep_for(10 * kAWhile);
      },
      [](Stack&, Socket&) {});
}

TEST(Socket, ThatIsNotOpenSaysSo) {
  Socket socket;
  EXPECT_EQ(code_of(socket.send(bytes_of("x"))), errc::bad_file_descriptor);
  EXPECT_EQ(receive_text(socket), failure(errc::bad_file_descriptor));
  EXPECT_EQ(code_of(socket.shutdown(Shutdown::kSend)), errc::bad_file_descriptor);
  EXPECT_EQ(code_of(socket.drain()), errc::bad_file_descriptor);
  EXPECT_EQ(code_of(Listener().accept()), errc::bad_file_descriptor);
}

TEST_F(ConnectionTest, TheLastOfALongBurstArrivesWhileItsSenderSleeps) {
  constexpr std::size_t kMessages = 20'001;
  Duration last_sent{};
  connect(
      [&](Stack& stack, Socket& socket) {
        for (std::size_t i = 0; i < kMessages; ++i) ASSERT_TRUE(socket.send(bytes_of("12345678")));
        last_sent = stack.now();
        EXPECT_LT(socket.statistics().work_requests, kMessages / 20);
        stack.sleep_for(1s);
      },
      [&](Stack& stack, Socket& socket) {
        EXPECT_EQ(receive_text(socket, 8 * kMessages, {.wait_all = true}).size(), 8 * kMessages);
        EXPECT_LT(stack.now() - last_sent, 30us);  // Simulated: two looks, and the way there.
      });
}

}  // namespace
}  // namespace weir
