#include "tools/bench/contenders/native.h"

#include <filesystem>
#include <fstream>
#include <thread>

#include "tools/bench/harness/two_ends.h"

namespace weir::bench {
namespace {

struct Usage {
  double nanoseconds = 0;
  double wake_ups = 0;
};

// Zero for a contender that has none.
Usage progress_thread_usage() {
  Usage usage;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    double waited = 0;
    if (name != "progress") continue;
    std::ifstream(task.path() / "schedstat") >> usage.nanoseconds >> waited >> usage.wake_ups;
  }
  return usage;
}

}  // namespace

Figures on_two_threads(End& first, End& second, const Trial& trial) {
  Clock clock;
  std::thread follower([&] { follow(second, clock, trial); });  // If either throws, all ends.
  Figures figures = lead(first, clock, trial);
  follower.join();
  return figures;
}

Figures with_progress_thread_usage(const std::string& name, const std::function<Figures()>& run) {
  Clock clock;
  const Usage before = progress_thread_usage();
  const Duration start = clock.now();
  Figures figures = run();
  const double times_a_second = per_second(1, clock.now() - start);
  if (const Usage after = progress_thread_usage(); after.wake_ups != 0) {
    figures[name + "_wake_ups"] = (after.wake_ups - before.wake_ups) * times_a_second;
    figures[name + "_cpu"] = (after.nanoseconds - before.nanoseconds) / 1e9 * times_a_second;
  }
  return figures;
}

}  // namespace weir::bench
