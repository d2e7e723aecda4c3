#include <gtest/gtest.h>

#include <cerrno>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>

#include "backends/sim/simulation.h"

namespace weir::sim {
namespace {

using std::chrono::hours;
using std::chrono::microseconds;
using std::chrono::milliseconds;
using transport::kNever;
using transport::Wake;

struct OneHost {
  explicit OneHost(Settings settings = {}) : simulation(std::move(settings)) {}
  ~OneHost() { simulation.unwind(); }

  void spawn(std::function<void()> body) { simulation.spawn(host, "task", std::move(body)); }

  Simulation simulation;
  HostId host = simulation.add_host("192.0.2.1");
  transport::Runtime& runtime = simulation.runtime(host);
  std::unique_ptr<transport::Mutex> mutex = runtime.make_mutex();
  std::unique_ptr<transport::Condition> condition = runtime.make_condition();
};

class RuntimeTest : public testing::Test, public OneHost {};

TEST_F(RuntimeTest, WaitTimesOutAtItsDeadline) {
  spawn([&] {
    const std::scoped_lock lock(*mutex);
    EXPECT_EQ(condition->wait(*mutex, milliseconds(100), "in vain"), Wake::kTimedOut);
  });
  ASSERT_TRUE(simulation.run().finished());
  EXPECT_EQ(runtime.now(), milliseconds(100));
}

TEST_F(RuntimeTest, MutexGoesToItsLongestWaiter) {
  std::string order;
  for (const char name : {'a', 'b', 'c'}) {
    spawn([&, name] {
      for (int i = 0; i < 2; ++i) {
        const std::scoped_lock lock(*mutex);
        simulation.sleep_for(microseconds(1));
        order += name;
      }
    });
  }
  ASSERT_TRUE(simulation.run().finished());
  EXPECT_EQ(order, "abcabc");
}

TEST_F(RuntimeTest, SpinningAndChargingBothLetTimePass) {
  spawn([&] {
    while (runtime.now() < milliseconds(1)) runtime.pause();
    while (runtime.now() < milliseconds(2)) runtime.charge(0);
  });
  ASSERT_TRUE(simulation.run().finished());
  EXPECT_LT(runtime.now(), microseconds(2020));
}

TEST_F(RuntimeTest, TimeLimitIsNoDeadlockAndTheRunGoesOn) {
  spawn([&] { simulation.sleep_for(hours(2)); });
  EXPECT_EQ(simulation.run(hours(1)).kind, Outcome::Kind::kTimeLimit);
  EXPECT_EQ(simulation.now(), hours(1));
  EXPECT_TRUE(simulation.run(transport::Duration::max()).finished());
  EXPECT_EQ(simulation.now(), hours(2));
}

TEST_F(RuntimeTest, RunDoesNotWaitForWeirsOwnTasksButTheirHandleDoes) {
  auto task = runtime.spawn("own", [&] { simulation.sleep_for(milliseconds(5)); });
  spawn([&] { simulation.sleep_for(milliseconds(1)); });
  ASSERT_TRUE(simulation.run().finished());
  EXPECT_EQ(simulation.now(), milliseconds(1));
  task.reset();
  EXPECT_EQ(simulation.now(), milliseconds(5));
}

TEST_F(RuntimeTest, KillUnwindsAWaiterWithItsMutexHeld) {
  bool went_on = false;
  spawn([&] {
    const std::scoped_lock lock(*mutex);  // Unlocking a free mutex would abort.
    condition->wait(*mutex, kNever, "for ever");
    went_on = true;
  });
  simulation.at(milliseconds(3), [&] { simulation.kill(host); });
  ASSERT_TRUE(simulation.run().finished());
  EXPECT_FALSE(went_on);
  EXPECT_EQ(simulation.now(), milliseconds(3));
}

TEST_F(RuntimeTest, EachTaskHasItsOwnErrnoAndExceptions) {
  std::string rethrown;
  for (const int number : {1, 2}) {
    spawn([&, number] {
      try {
        try {
          throw std::runtime_error(std::to_string(number));
        } catch (...) {
          errno = number;
          simulation.sleep_for(microseconds(number));
          EXPECT_EQ(errno, number);
          throw;
        }
      } catch (const std::runtime_error& error) {
        rethrown += error.what();
      }
    });
  }
  ASSERT_TRUE(simulation.run().finished());
  EXPECT_EQ(rethrown, "12");
}

TEST_F(RuntimeTest, WaitingForEverOutsideATaskThrows) {
  std::vector<transport::Channel> none;
  EXPECT_THROW(runtime.make_selector().value()->wait(none, kNever), std::logic_error);
}

TEST_F(RuntimeTest, KillUnwindsATaskThatWaitsOnASelector) {
  spawn([&] {
    std::vector<transport::Channel> none;
    runtime.make_selector().value()->wait(none, kNever);
    ADD_FAILURE();
  });
  simulation.at(milliseconds(3), [&] { simulation.kill(host); });
  EXPECT_TRUE(simulation.run().finished());
}

TEST_F(RuntimeTest, MemoryIsCountedAndEndsAtTheHostsLimit) {
  transport::Runtime& small =
      simulation.runtime(simulation.add_host("192.0.2.2", {.memory_bytes = 10'000}));
  EXPECT_EQ(small.memory_limit(), 10'000U);
  auto memory = small.allocate(6000);
  EXPECT_EQ(simulation.resources(1).memory_bytes, 6000U);
  EXPECT_FALSE(small.allocate(4001));
  memory.reset();
  EXPECT_TRUE(small.allocate(10'000));
  EXPECT_EQ(simulation.resources(1), Resources{});
}

TEST(Runtime, DeadlockIsReportedEvenIfEveryWaitWakesForNoReason) {
  OneHost one({.adversity = {.spurious_wake = Adversity::kAlways}});
  int wakes = 0;
  for (int i = 0; i < 2; ++i) {
    one.spawn([&] {
      const std::scoped_lock lock(*one.mutex);
      for (;; ++wakes) one.condition->wait(*one.mutex, kNever, "for ever");
    });
  }
  EXPECT_EQ(one.simulation.run(milliseconds(100)).kind, Outcome::Kind::kDeadlock);
  EXPECT_GT(wakes, 0);
}

// The waiter looks at the flag before it takes the mutex.
bool loses_a_wake_up(const Settings& settings) {
  OneHost one(settings);
  bool ready = false;
  one.spawn([&] {
    if (ready) return;
    const std::scoped_lock lock(*one.mutex);
    one.condition->wait(*one.mutex, kNever, "to be told");
  });
  one.spawn([&] {
    const std::scoped_lock lock(*one.mutex);
    ready = true;
    one.condition->notify_all();
  });
  return !one.simulation.run().finished();
}

TEST(Runtime, PreemptionExposesALostWakeUp) {
  EXPECT_FALSE(loses_a_wake_up({}));
  std::set<bool> outcomes;
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    outcomes.insert(loses_a_wake_up({.seed = seed, .adversity = {.preempt_task = 300}}));
  }
  EXPECT_EQ(outcomes.size(), 2U);
}

}  // namespace
}  // namespace weir::sim
