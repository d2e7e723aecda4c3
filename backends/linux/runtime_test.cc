#include "backends/linux/runtime.h"

#include <gtest/gtest.h>

#include <array>
#include <mutex>
#include <thread>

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

}  // namespace
}  // namespace weir::os
