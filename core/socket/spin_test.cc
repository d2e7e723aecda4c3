#include "core/socket/spin.h"

#include <gtest/gtest.h>

namespace weir::sockets {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongest = 50us;

// Time passes only in a pause or a yield.
class FakeRuntime final : public transport::Runtime {
 public:
  transport::Time now() override { return time; }
  void pause() override { time += 100ns; }
  void yield() override {
    time += yield_time;
    ++yields;
  }

  std::unique_ptr<transport::Mutex> make_mutex() override { return nullptr; }
  std::unique_ptr<transport::Condition> make_condition() override { return nullptr; }
  Result<std::unique_ptr<transport::Selector>> make_selector() override { return {nullptr}; }
  std::unique_ptr<transport::Memory> allocate(std::size_t) override { return nullptr; }
  std::size_t memory_limit() override { return 0; }
  std::unique_ptr<transport::Task> spawn(const char*, std::function<void()>) override {
    return nullptr;
  }
  void charge(std::size_t) override {}

  transport::Time time{};
  Duration yield_time = 1us;
  int yields = 0;
};

class SpinTest : public testing::Test {
 protected:
  // One wait for a peer that answers after `delay`. Returns how long it spun.
  Duration wait(Duration delay, std::uint64_t sent = 64, std::uint64_t received = 64) {
    if (account_ != nullptr) {
      account_->note_wait(sent_ += sent, received_ += received, shares_processor_);
    }
    const transport::Time start = runtime_.time;
    Spin spin(runtime_, kLongest, start);
    spin.consult(account_);
    while (spin.turn(runtime_.time) && runtime_.time - start < delay) {
    }
    spin.succeeded(runtime_.time);
    return runtime_.time - start;
  }

  Duration waits(int count, Duration delay) {
    Duration spun{};
    for (int i = 0; i < count; ++i) spun += wait(delay);
    return spun;
  }

  FakeRuntime runtime_;
  SpinAccount own_account_;
  SpinAccount* account_ = &own_account_;
  bool shares_processor_ = false;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
};

TEST_F(SpinTest, WithNoAccountEachWaitSpinsForTheLongestTime) {
  account_ = nullptr;
  EXPECT_EQ(waits(100, 1s), 100 * kLongest);
}

TEST_F(SpinTest, AQuickPeerIsAlwaysSpunFor) {
  EXPECT_EQ(waits(1000, 5us), 1000 * 5us);
  EXPECT_EQ(runtime_.yields, 0);
}

TEST_F(SpinTest, OneLateAnswerDoesNotStopTheSpinning) {
  EXPECT_EQ(wait(1s), kLongest);
  EXPECT_EQ(wait(5us), 5us);
}

TEST_F(SpinTest, ASlowPeerIsSeldomSpunForUntilItIsQuickAgain) {
  EXPECT_LT(waits(1000, 1s), 100 * kLongest);
  waits(200, 5us);
  EXPECT_EQ(waits(100, 5us), 100 * 5us);
}

TEST_F(SpinTest, APeerOnTheSameProcessorIsYieldedTo) {
  shares_processor_ = true;
  waits(100, 1ns);
  EXPECT_EQ(runtime_.yields, 100);
}

TEST_F(SpinTest, AYieldThatLosesATimeSliceIsRepeatedOnlyIfManyBytesMoved) {
  shares_processor_ = true;
  runtime_.yield_time = 3ms;
  waits(100, 1ns);
  EXPECT_LE(runtime_.yields, 4);
  runtime_.yields = 0;
  for (int i = 0; i < 100; ++i) wait(1ns, 4 << 20, 0);
  EXPECT_GE(runtime_.yields, 90);
}

TEST_F(SpinTest, AReaderThatHasCaughtUpWithAStreamLooksLaterThanOneThatAwaitsAReply) {
  const Duration for_reply = wait(1ns);
  EXPECT_GT(wait(1ns, 0, 64), for_reply);
}

}  // namespace
}  // namespace weir::sockets
