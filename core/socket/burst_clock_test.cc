#include "core/socket/burst_clock.h"

#include "core/socket/two_hosts_test.h"

namespace weir {
namespace {

using namespace std::chrono_literals;

class BurstClockTest : public TwoHosts {
 protected:
  // How many of so many small sends were posted before they returned.
  static int send_burst(Socket& socket, int sends) {
    int prompt = 0;
    for (int i = 0; i < sends; ++i) {
      const std::uint64_t before = socket.statistics().data_messages_sent;
      EXPECT_TRUE(socket.send(bytes_of("0123456789")));
      prompt += socket.statistics().data_messages_sent != before ? 1 : 0;
    }
    return prompt;
  }

  static void read_all(Stack& /*stack*/, Socket& socket) {
    while (!receive_text(socket, 10'000).empty()) {
    }
  }
};

TEST_F(BurstClockTest, AShortBurstAfterASilenceHoldsNothingBack) {
  connect(
      [](Stack& stack, Socket& socket) {
        for (const int before : {0, 1, 20, 32, 40, 5000}) {
          send_burst(socket, before);
          stack.sleep_for(1ms);
          EXPECT_EQ(send_burst(socket, 32), 32) << "after a burst of " << before;
          stack.sleep_for(1ms);
        }
      },
      read_all);
}

TEST_F(BurstClockTest, ASenderThatKeepsOnIsGatheredFor) {
  connect(
      [](Stack& stack, Socket& socket) {
        send_burst(socket, 100);
        int prompt = 0;
        for (int burst = 0; burst < 100; ++burst) {
          stack.sleep_for(100us);
          prompt += send_burst(socket, 32);
        }
        EXPECT_LE(prompt, 100 * 4);
      },
      read_all);
}

}  // namespace
}  // namespace weir
