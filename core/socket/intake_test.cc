// What becomes of accepted bytes while the program at the other end is not reading.
#include "core/socket/intake.h"

#include <string>
#include <vector>

#include "core/socket/two_hosts_test.h"

namespace weir {
namespace {

using std::errc;
using namespace std::chrono_literals;

constexpr std::size_t kMiB = std::size_t{1} << 20;

class IntakeTest : public TwoHosts {
 protected:
  using TwoHosts::TwoHosts;

  static void send(Socket& socket, std::size_t bytes) {
    EXPECT_EQ(socket.send(bytes_of(bulk(bytes))).value(), bytes);
  }

  static void expect(Socket& socket, std::size_t bytes) {
    EXPECT_TRUE(receive_text(socket, bytes, {.wait_all = true}) == bulk(bytes));
  }

  static void expect_then_end(Socket& socket, std::size_t bytes) {
    expect(socket, bytes);
    EXPECT_EQ(receive_text(socket), "");
  }

  std::size_t taken_in(sim::HostId host) { return simulation().resources(host).memory_bytes; }
};

TEST_F(IntakeTest, ASenderExitsLongBeforeItsReaderReads) {
  connect([](Stack&, Socket& socket) { send(socket, 1'000'000); },
          [this](Stack& stack, Socket& socket) {
            stack.sleep_for(1s);
            EXPECT_EQ(simulation().resources(client_), sim::Resources{});
            stack.sleep_for(130s);
            expect_then_end(socket, 1'000'000);
            EXPECT_EQ(taken_in(server_), 0U);
          });
}

TEST_F(IntakeTest, ASenderIsKilledASecondAfterItsClose) {
  simulation().at(1s, [this] { simulation().kill(client_); });
  connect(
      [](Stack& stack, Socket& socket) {
        send(socket, 50'000);
        socket.close();
        stack.sleep_for(1h);
      },
      [](Stack& stack, Socket& socket) {
        stack.sleep_for(13s);
        expect_then_end(socket, 50'000);
      });
}

TEST_F(IntakeTest, AReaderThatNeverPausesButIsSlowHoldsNoSenderBack) {
  connect(
      [](Stack& stack, Socket& socket) {
        send(socket, 1'000'000);
        EXPECT_TRUE(socket.drain());
        EXPECT_LT(stack.now(), 1s);
      },
      [](Stack& stack, Socket& socket) {
        std::string all;
        for (std::string piece; !(piece = receive_text(socket, 256)).empty(); all += piece) {
          ASSERT_LT(all.size(), 1'000'000U);
          stack.sleep_for(4ms);
        }
        EXPECT_TRUE(all == bulk(1'000'000));
      });
}

TEST_F(IntakeTest, ASenderWaitsForAVerySlowReaderOfMoreThanFits) {
  connect([](Stack&, Socket& socket) { send(socket, 6'000'000); },
          [this](Stack& stack, Socket& socket) {
            std::string all;
            for (int second = 0; second < 600; ++second) {
              stack.sleep_for(1s);
              all += receive_text(socket, 500);
            }
            EXPECT_LE(simulation().resources(server_).locked_bytes, 36U * 1024);
            all += receive_text(socket, 6'000'000, {.wait_all = true});
            EXPECT_TRUE(all == bulk(6'000'000));
          });
}

TEST_F(IntakeTest, AReaderThatKeepsUpCopiesNothingTwice) {
  connect(
      [](Stack& stack, Socket& socket) {
        for (int i = 0; i < 100; ++i) send(socket, 100'000), stack.sleep_for(1ms);
      },
      [this](Stack&, Socket& socket) {
        for (int i = 0; i < 100; ++i) {
          expect(socket, 100'000);
          ASSERT_EQ(taken_in(server_), 0U);
        }
      });
}

TEST_F(IntakeTest, MegabytesGoToAnEchoServerBeforeAnyIsReadBack) {
  for (const sim::HostId host : {client_, server_}) {
    simulation().set_locked_memory_limit(host, 8 * kMiB);
  }
  connect([](Stack&, Socket& socket) { send(socket, 3'000'000), expect(socket, 3'000'000); },
          [](Stack&, Socket& socket) {
            for (std::size_t done = 0; done < 3'000'000;) {
              done += socket.send(bytes_of(receive_text(socket, 4096))).value();
            }
          });
}

TEST_F(IntakeTest, AHundredClientsAreWrittenToBeforeAnyReads) {
  static constexpr std::size_t kClients = 100;
  simulation().set_locked_memory_limit(server_, 8 * kMiB);
  bool is_all_sent = false;
  on_server([&](Stack& stack) {
    Listener listener = stack.listen(address_).value();
    std::vector<Socket> sockets(kClients);
    for (Socket& socket : sockets) socket = listener.accept().value();
    for (Socket& socket : sockets) send(socket, 50'000);
    is_all_sent = true;
  });
  on_client([&](Stack& stack) {
    std::vector<Socket> sockets(kClients);
    for (Socket& socket : sockets) socket = stack.connect(address_).value();
    stack.sleep_for(10s);
    EXPECT_TRUE(is_all_sent);
    for (Socket& socket : sockets) expect_then_end(socket, 50'000);
  });
  run();
}

TEST_F(IntakeTest, CreditComesBackSoThatSmallMessagesLeaveTheSender) {
  connect(
      [](Stack& stack, Socket& socket) {
        for (int i = 0; i < 500; ++i) {
          ASSERT_TRUE(socket.send(bytes_of("x")));
          stack.sleep_for(2ms);
        }
        EXPECT_EQ(socket.statistics().data_messages_sent, 500U);
      },
      [](Stack& stack, Socket& socket) {
        stack.sleep_for(2s);
        EXPECT_EQ(receive_text(socket, 1000).size(), 500U);
      });
}

TEST_F(IntakeTest, StopsAtItsLimitAndGoesOnAsTheProgramReads) {
  const Options small_sender{.send_buffer_bytes = 1000};
  connect([](Stack&, Socket& socket) { send(socket, 8 * kMiB); },
          [this](Stack& stack, Socket& socket) {
            stack.sleep_for(10s);
            EXPECT_EQ(taken_in(server_), 4 * kMiB);
            const std::size_t there =
                receive_text(socket, 8 * kMiB, {.peek = true, .wait_all = true}).size();
            EXPECT_GT(there, 4 * kMiB);
            EXPECT_LE(there, 5 * kMiB);
            expect(socket, 2 * kMiB);
            stack.sleep_for(10s);
            EXPECT_EQ(taken_in(server_), 4 * kMiB);
            EXPECT_TRUE(receive_text(socket, 8 * kMiB, {.wait_all = true}) ==
                        bulk(8 * kMiB).substr(2 * kMiB));
          },
          small_sender);
}

TEST_F(IntakeTest, ABufferWhoseSizeWasSetIsAllThatIsKept) {
  connect([](Stack&, Socket& socket) { send(socket, 50'000); },
          [this](Stack& stack, Socket& socket) {
            stack.sleep_for(1s);
            EXPECT_EQ(taken_in(server_), 0U);
            expect_then_end(socket, 50'000);
          },
          {.receive_buffer_bytes = 10'000});
}

TEST_F(IntakeTest, PeekAndPollSeeWhatWasTakenIn) {
  connect([](Stack& stack, Socket& socket) { send(socket, 16'384), stack.sleep_for(2s); },
          [this](Stack& stack, Socket& socket) {
            stack.sleep_for(100ms);
            ASSERT_NE(taken_in(server_), 0U);
            PollEntry entry{.socket = &socket, .wanted = {.readable = true}};
            EXPECT_EQ(stack.poll({&entry, 1}, 0s).value(), 1U);
            EXPECT_TRUE(receive_text(socket, 20'000, {.peek = true}) == bulk(16'384));
            expect(socket, 16'384);
            EXPECT_EQ(stack.poll({&entry, 1}, 0s).value(), 0U);
          });
}

TEST_F(IntakeTest, ClosingWithBytesTakenInResetsThePeer) {
  connect(
      [](Stack&, Socket& socket) {
        send(socket, 16'384);  // Just the two buffers, so that the ring is left empty.
        EXPECT_EQ(receive_text(socket), failure(errc::connection_reset));
      },
      [](Stack& stack, Socket&) { stack.sleep_for(100ms); });
}

class SmallHostTest : public IntakeTest {
 protected:
  SmallHostTest() : IntakeTest({.memory_bytes = kMiB * sockets::IntakeBudget::kShareOfMemory}) {}
};

TEST_F(SmallHostTest, TheBudgetIsSharedAndPassesOnAsItIsFreed) {
  on_client([this](Stack& stack) {
    Socket first = stack.connect(address_).value();
    Socket second = stack.connect(address_).value();
    send(first, 3 * kMiB);
    stack.sleep_for(1s);
    send(second, kMiB);
  });
  on_server([this](Stack& stack) {
    Listener listener = stack.listen(address_).value();
    Socket first = listener.accept().value();
    Socket second = listener.accept().value();
    stack.sleep_for(5s);
    EXPECT_EQ(taken_in(server_), kMiB);
    expect_then_end(first, 3 * kMiB);
    stack.sleep_for(5s);
    EXPECT_EQ(simulation().resources(client_), sim::Resources{});
    expect_then_end(second, kMiB);
  });
  run();
}

}  // namespace
}  // namespace weir
