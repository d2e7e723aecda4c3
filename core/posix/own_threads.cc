#include "core/posix/own_threads.h"

#include <sys/stat.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "backends/linux/runtime.h"
#include "core/posix/signals.h"
#include "core/posix/waiting.h"

namespace weir::posix {
namespace {

using namespace std::chrono_literals;

// A thread that has ended is still listed for a moment.
constexpr Duration kTimeToVanish = 100ms;

constinit std::atomic<int> threads = 0;
constinit std::atomic<Time> last_thread_end = Time{};
constinit std::atomic<bool> has_main_thread_left = false;
constinit std::atomic<bool> has_exit_thread = false;

// Of all threads but one, and those that `threads` counts. A main thread stays listed for good.
int count_other_threads() {
  constexpr int kDotAndDotDot = 2;
  struct stat tasks {};
  if (::stat("/proc/self/task", &tasks) != 0) return -1;
  return static_cast<int>(tasks.st_nlink) - kDotAndDotDot - 1 - threads;
}

void start_exit_thread() {
  if (!has_main_thread_left || threads == 0 || has_exit_thread.exchange(true)) return;
  const auto watch = [] {
    // One of Weir's is counted a moment before it is listed, so one look proves nothing.
    for (int alone = 0; threads != 0; std::this_thread::sleep_for(20ms)) {
      alone = count_other_threads() == 1 ? alone + 1 : 0;
      if (alone == 3) std::exit(0);
    }
    has_exit_thread = false;
    start_exit_thread();
  };
  static auto& runtime = *new os::Runtime;
  static std::atomic<transport::Task*> never_joined;
  never_joined = runtime.spawn("exit", watch).release();
}

}  // namespace

std::unique_ptr<transport::Task> spawn_own_thread(transport::Runtime& runtime, const char* name,
                                                  std::function<void()> body) {
  ++threads;
  auto task = runtime.spawn(name, [body = std::move(body)] {
    const Inside inside;
    start_exit_thread();
    body();
    last_thread_end = now();
    --threads;
  });
  if (!task) --threads;
  return task;
}

bool has_other_threads() {
  const Duration patience = last_thread_end.load() + kTimeToVanish - now();
  return !poll_until(patience, [] { return count_other_threads() <= 0; });
}

void await_own_threads() {
  poll_until(kTimeToVanish, [] { return threads == 0; });
  has_other_threads();
}

void note_main_thread_exit() {
  const Inside inside;
  has_main_thread_left = true;
  start_exit_thread();
}

void forget_own_threads_in_child() {
  threads = 0;
  has_main_thread_left = has_exit_thread = false;
}

}  // namespace weir::posix
