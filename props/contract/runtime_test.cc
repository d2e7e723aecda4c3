// The promises of runtime.h.
#include <algorithm>
#include <mutex>

#include "props/contract/fixture.h"

namespace weir::contract {
namespace {

// A wait may end for no reason, so this tries until the deadline.
void sleep_for(Runtime& runtime, Duration duration) {
  const auto mutex = runtime.make_mutex();
  const auto never = runtime.make_condition();
  const std::scoped_lock lock(*mutex);
  const Time deadline = runtime.now() + duration;
  while (never->wait(*mutex, deadline, "for a while") != Wake::kTimedOut) {
  }
}

TEST_P(Contract, PausingLetsTimePass) {
  Runtime& runtime = client_host.runtime;
  const Time start = runtime.now();
  for (int i = 0; i < 10'000; ++i) runtime.pause();
  EXPECT_GT(runtime.now(), start);
}

TEST_P(Contract, AWaitTimesOutNoEarlierThanItsDeadline) {
  Runtime& runtime = client_host.runtime;
  const Time start = runtime.now();
  sleep_for(runtime, kQuiet);
  EXPECT_GE(runtime.now() - start, kQuiet);
  sleep_for(runtime, -std::chrono::hours(1'000'000));  // Before the clock's origin.
}

TEST_P(Contract, MemoryIsAsLargeAsAskedForAndWithinTheLimit) {
  Runtime& runtime = client_host.runtime;
  const auto first = runtime.allocate(100'001);
  const auto second = runtime.allocate(100'001);
  ASSERT_TRUE(first && second);
  ASSERT_GE(first->bytes().size(), 100'001);
  std::ranges::fill(first->bytes(), std::byte{1});
  std::ranges::fill(second->bytes(), std::byte{2});
  EXPECT_EQ(std::ranges::count(first->bytes(), std::byte{2}), 0);
  EXPECT_GT(runtime.memory_limit(), 2 * 100'001);
  EXPECT_FALSE(runtime.allocate(SIZE_MAX / 2));
}

TEST_P(Contract, DestroyingATaskWaitsForItToReturn) {
  Runtime& runtime = client_host.runtime;
  bool returned = false;
  runtime.spawn("a sleeper with a long name", [&] {
    sleep_for(runtime, kQuiet);
    returned = true;
  });
  EXPECT_TRUE(returned);
}

TEST_P(Contract, AMutexAdmitsOneTaskAtATime) {
  Runtime& runtime = client_host.runtime;
  const auto mutex = runtime.make_mutex();
  int count = 0;
  const auto add = [&] {
    for (int i = 0; i < 20; ++i) {
      const std::scoped_lock lock(*mutex);
      const int seen = count;
      sleep_for(runtime, std::chrono::microseconds(100));
      count = seen + 1;
    }
  };
  {
    const auto first = runtime.spawn("first", add);
    const auto second = runtime.spawn("second", add);
  }
  EXPECT_EQ(count, 40);
}

TEST_P(Contract, NotifyWakesEveryWaiterAndNoWakeUpIsLost) {
  Runtime& runtime = client_host.runtime;
  const auto mutex = runtime.make_mutex();
  const auto changed = runtime.make_condition();
  constexpr int kTasks = 3;
  constexpr int kTurns = 300;
  int turn = 0;
  std::vector<std::unique_ptr<Task>> tasks(kTasks);
  for (int me = 0; me < kTasks; ++me) {
    tasks[me] = runtime.spawn("player", [&, me] {
      const std::scoped_lock lock(*mutex);
      while (turn < kTurns) {
        if (turn % kTasks == me) {
          ++turn;
          changed->notify_all();
        } else if (changed->wait(*mutex, runtime.now() + kPatience, "for its turn") ==
                   Wake::kTimedOut) {
          return;
        }
      }
    });
  }
  tasks.clear();
  EXPECT_EQ(turn, kTurns);
}

}  // namespace
}  // namespace weir::contract
