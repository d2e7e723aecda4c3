#pragma once

#include <cstdint>
#include <functional>

#include "sim/counters.h"
#include "sim/profile.h"
#include "weir/stack.h"

namespace weir::cli {

struct PairSettings {
  std::uint64_t seed = 1;
  bool faults = false;  // The survivable ones, in a mix that the seed picks.
  Options sizes;        // Of both ends.
  sim::Profile profile{};
};

using Role = std::function<void(Stack&, Socket&)>;

// Connects two simulated hosts and runs a role on each. Returns what the two adapters did. Throws
// what a role threw, or a report if the roles cannot finish or the hardware's rules were broken.
sim::Counters run_pair(const PairSettings& settings, const Role& client, const Role& server);

}  // namespace weir::cli
