// The comparisons, one for each place where figures can be taken.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "backends/linux/child.h"
#include "tools/bench/harness/report.h"

namespace weir::bench {

inline const std::vector<std::string> kNativeContenders{kWeir, "weir_rsocket", "rsockets", "floor"};

struct Plan {
  std::string programs;  // The folder of the contenders.
  int rounds = 0;
  bool is_quick = false;
  std::vector<std::string> only;  // Rows of compare_local(), or contenders of count_instructions().

  std::string weir_preload;

  // For compare_sockets() and compare_rstream().
  std::string address;  // The servers'.
  os::Command remote;   // Runs a command on their host. Empty if that is this one.
  std::string rsockets_preload = "/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so";

  [[nodiscard]] std::uint32_t count(std::uint32_t full) const {
    return is_quick ? std::max(full / 20, 2U) : full;
  }
};

inline os::Command operator+(os::Command first, const os::Command& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

// The number that follows `label` in what a program printed.
inline double number_after(const std::string& label, const std::string& printed) {
  const std::size_t at = printed.find(label);
  if (at == std::string::npos) throw std::runtime_error("no '" + label + "' is in: " + printed);
  return std::stod(printed.substr(at + label.size()));
}

// All that Redis has sent and received, from what INFO STATS printed.
inline double redis_bytes(const std::string& stats) {
  return number_after("total_net_input_bytes:", stats) +
         number_after("total_net_output_bytes:", stats);
}

// Asks until a server is up.
void await_answer(const os::Command& question, const std::string& answer);

Report compare_api(const Plan& plan);
Report compare_local(const Plan& plan);
Report compare_native(const Plan& plan);
Report count_instructions(const Plan& plan);
Report compare_rstream(const Plan& plan);
Report compare_sockets(const Plan& plan, const std::string& label);
Report compare_simulated(const Plan& plan);

// Throughput by message size, as SVG.
std::string plot_native(const Plan& plan);

// The median time from a write to a descriptor until the thread that sleeps on it runs, in
// nanoseconds, as the figure `name`.
Figures measure_wake_up(const std::string& name);

}  // namespace weir::bench
