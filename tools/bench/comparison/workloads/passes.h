#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tools/bench/comparison/workloads/pattern.h"
#include "tools/bench/comparison/workloads/trial.h"

namespace weir::comparison {

// Calls pass(bursts, check) twice, and returns what the second gives. The first checks every byte,
// and warms caches and buffers. Its length does not follow the trial's count, so the difference
// between two counts is the timed pass's alone.
template <typename Pass>
auto in_two_passes(const Trial& trial, Pass pass) {
  constexpr std::uint64_t kWarmingBytes = 8 << 20;
  constexpr std::uint64_t kWarmingMessages = 2048;
  const std::uint64_t messages = std::min(kWarmingBytes / trial.bytes, kWarmingMessages);
  const std::uint64_t bursts = trial.kind == Trial::Kind::kTail ? 2 : messages / trial.burst + 1;
  pass(bursts, Check::kEveryByte);
  return pass(std::uint64_t{trial.count}, Check::kEndsOfLarge);
}

// One reading of the clock ends each turn and begins the next.
template <typename Turn>
Figures time_each(const std::string& name, std::uint64_t turns, Clock& clock, Turn turn) {
  std::vector<Duration> latencies(turns);
  Duration start = clock.now();
  for (Duration& latency : latencies) {
    turn();
    const Duration end = clock.now();
    latency = end - std::exchange(start, end);
  }
  return latency_figures(name, std::move(latencies));
}

}  // namespace weir::comparison
