// How times are taken, and how many become one figure.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "tools/bench/harness/end.h"

namespace weir::bench {

// At least one time.
class Times {
 public:
  explicit Times(std::vector<Duration> times) : sorted_(std::move(times)) {
    std::ranges::sort(sorted_);
  }

  // By nearest rank.
  [[nodiscard]] Duration percentile(std::size_t percent) const {
    return sorted_[(sorted_.size() * percent + 99) / 100 - 1];
  }
  [[nodiscard]] Duration total() const {
    return std::accumulate(sorted_.begin(), sorted_.end(), Duration{});
  }
  [[nodiscard]] std::size_t count() const { return sorted_.size(); }

 private:
  std::vector<Duration> sorted_;
};

// One reading of the clock ends each turn and begins the next.
template <typename Turn>
Times time_each(std::uint64_t turns, Clock& clock, Turn turn) {
  std::vector<Duration> times(turns);
  Duration start = clock.now();
  for (Duration& time : times) {
    turn();
    const Duration end = clock.now();
    time = end - std::exchange(start, end);
  }
  return Times(std::move(times));
}

template <typename Work>
Duration time_of(Clock& clock, Work work) {
  const Duration start = clock.now();
  work();
  return clock.now() - start;
}

inline double per_second(std::uint64_t count, Duration elapsed) {
  return static_cast<double>(count) / std::chrono::duration<double>(elapsed).count();
}

}  // namespace weir::bench
