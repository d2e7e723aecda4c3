// Streams between two simulated hosts: `weir sim copy`, and `weir` with no arguments.
#pragma once

#include <cstdint>
#include <string>

#include "tools/cli/simulated_pair.h"

namespace weir::cli {

// The seed and the bytes' count decide all of it.
struct CopyReport {
  PairSettings settings;  // With the sizes that the sender had at the end.
  std::uint64_t bytes = 0;
  Duration simulated_time{};  // From the first send until the receiver sees the stream's end.
  sim::Counters adapters;
  std::uint64_t ring_wraps = 0;
  std::uint64_t credit_updates = 0;
  std::uint64_t credit_stalls = 0;

  bool took_standard_output = false;  // If so, the report belongs elsewhere.
};

// Both throw unless what arrived is what was sent. A regular file `out` is then left as it was.
CopyReport sim_copy(const std::string& in, const std::string& out, const PairSettings& settings);
CopyReport sim_demo();

}  // namespace weir::cli
