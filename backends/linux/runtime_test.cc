#include "backends/linux/runtime.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <thread>
#include <vector>

namespace weir::os {
namespace {

// The two halves of unlock(), with a waiter in between.
struct PreemptedHolder : transport::Mutex {
  static void await_waiter(Mutex& mutex) {
    while (mutex.*&PreemptedHolder::state_ != kContended) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  static void release_unaware(Mutex& mutex) { mutex.*& PreemptedHolder::state_ = kFree; }
};

TEST(Mutex, AWaiterThatTheHolderOverlookedGetsItAllTheSame) {
  const auto mutex = Runtime().make_mutex();
  int turns = 0;
  mutex->lock();
  std::thread waiter([&] {
    const std::scoped_lock lock(*mutex);
    turns *= 10;
  });
  PreemptedHolder::await_waiter(*mutex);
  turns = 1;
  PreemptedHolder::release_unaware(*mutex);
  waiter.join();
  EXPECT_EQ(turns, 10);
}

TEST(Mutex, ThreadsThatSpinAndSleepLoseNoUpdate) {
  constexpr int kTurns = 200'000;
  const auto mutex = Runtime().make_mutex();
  int total = 0;
  std::array<std::thread, 6> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int turn = 0; turn < kTurns; ++turn) {
        const std::scoped_lock lock(*mutex);
        const int before = total;
        if (turn % 1000 == 0) std::this_thread::yield();
        total = before + 1;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(total, kTurns * threads.size());
}

TEST(Selector, LeavesOnlyTheReadyChannelsAndAnInterruptEndsOneWait) {
  Runtime runtime;
  const auto selector = runtime.make_selector().value();
  const int idle = eventfd(0, 0);
  const int ready = eventfd(1, 0);
  std::vector channels{idle, ready};
  selector->wait(channels, transport::Time::min());
  EXPECT_EQ(channels, std::vector{ready});

  for (int round = 0; round < 2; ++round) {
    selector->interrupt();
    selector->interrupt();
    selector->wait(channels = {idle}, transport::kNever);
    EXPECT_TRUE(channels.empty());
    const transport::Time deadline = runtime.now() + std::chrono::milliseconds(5);
    selector->wait(channels = {idle}, deadline);
    EXPECT_GE(runtime.now(), deadline);
  }
  close(idle);
  close(ready);
}

TEST(Selector, AnInterruptIsNoCancellationPoint) {
  Runtime runtime;
  const auto selector = runtime.make_selector().value();
  bool has_returned = false;
  std::thread([&] {
    pthread_cancel(pthread_self());
    selector->interrupt();
    has_returned = true;
  }).join();
  EXPECT_TRUE(has_returned);
}

TEST(RuntimeDeathTest, AForkedChildHasNeitherThePlacedDescriptorNorTheMemory) {
  static constexpr int kPlace = 200;
  Runtime runtime([](int descriptor) {
    dup2(descriptor, kPlace);
    close(descriptor);
    return kPlace;
  });
  const auto selector = runtime.make_selector().value();
  const auto memory = runtime.allocate(5000);
  ASSERT_EQ(memory->bytes().size(), 5000);
  const auto how_many_are_here = [&] {
    return static_cast<int>(fcntl(kPlace, F_GETFD) != -1) +
           static_cast<int>(msync(memory->bytes().data(), 1, MS_ASYNC) == 0);
  };
  EXPECT_EXIT((runtime.after_fork_in_child(), _exit(how_many_are_here())),
              testing::ExitedWithCode(0), "");
  EXPECT_EQ(how_many_are_here(), 2);
}

TEST(Runtime, MoreMemoryThanCanBeAddressedIsRefused) {
  EXPECT_EQ(Runtime().allocate(SIZE_MAX / 2), nullptr);
}

}  // namespace
}  // namespace weir::os
