#pragma once

#include <chrono>
#include <functional>

#include "props/run/run.h"
#include "props/scenario/scenario.h"

namespace weir::props {

// What plays a scenario: simulate(), except in the tests of the fuzzer itself.
using Player = std::function<Run(const Scenario&, const Narrator&)>;

// Plays it in a child process. A crash then breaks the invariant no-crash, and using up
// `cpu_limit` breaks liveness.
Run play_apart(const Player& play, const Scenario& scenario, std::chrono::milliseconds cpu_limit,
               const Narrator& narrator = {});

}  // namespace weir::props
