#pragma once

#include <chrono>
#include <cstdint>

#include "props/fuzz/apart.h"
#include "props/fuzz/fuzz.h"
#include "props/scenario/scenario.h"

namespace weir::props {

// A campaign's case, numbered from 0.
Scenario scenario_of(std::uint64_t seed, std::uint64_t number);

// As fuzz(), with the player and the CPU time that one scenario may take.
FuzzReport run_campaign(const Player& play, std::chrono::milliseconds cpu_limit,
                        const FuzzOptions& options, const FuzzProgress& progress);

}  // namespace weir::props
