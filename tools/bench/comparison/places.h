// The comparisons, one for each place where figures can be taken.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "tools/bench/comparison/report.h"

namespace weir::comparison {

struct Plan {
  std::string programs;  // The folder of the contenders.
  int rounds = 0;
  bool is_quick = false;

  // For compare_sockets().
  std::string address;  // The servers'.
  std::string remote;   // Runs a command on their host. Empty if that is this one.
  std::string weir_preload;
  std::string rsockets_preload = "/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so";

  [[nodiscard]] std::uint32_t count(std::uint32_t full) const {
    return is_quick ? std::max(full / 20, 2U) : full;
  }
};

Report compare_native(const Plan& plan);
Report compare_sockets(const Plan& plan, const std::string& label);
Report compare_simulated(const Plan& plan);

// Throughput by message size, as SVG.
std::string plot_native(const Plan& plan);

// The median time from a write to a descriptor until the thread that sleeps on it runs, in
// nanoseconds, as the figure `name`.
Figures measure_wake_up(const std::string& name);

}  // namespace weir::comparison
