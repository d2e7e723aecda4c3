// Many connections between two simulated hosts: what they cost, and what they do to an active one.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "weir/options.h"

namespace weir::bench {

// Taken when that many connections are open. Costs are totals, for both hosts.
struct Census {
  std::size_t connections = 0;
  Duration set_up{};      // Simulated.
  Duration set_up_cpu{};  // Of this process.
  std::size_t registered_bytes = 0;
  std::size_t resident_bytes = 0;  // Of this process, so the model's own state is in it.

  // Medians for 64 bytes on the first connection, in simulated time.
  Duration round_trip{};
  Duration round_trip_from_sleep{};  // The server has gone to sleep before each.

  // The model charges nothing for a search through Weir's tables, so one would show only here.
  Duration round_trip_cpu{};
};

// Opens connections one after another, and takes a census at each of `counts`, which ascend. Each
// carries a message both ways when it is made, and again when all are open. Throws if one fails.
std::vector<Census> gather_crowd(std::span<const std::size_t> counts);

// A line for each cost that grew 20% faster than the count, and each round trip that is 20% over
// the first census's. CPU times depend on the machine's load, and are not judged.
std::vector<std::string> shortfalls(std::span<const Census> censuses);

}  // namespace weir::bench
