#pragma once

#include <cstdint>

#include "props/scenario/scenario.h"

namespace weir::props {

// The edges at which a scenario is aimed.
enum class Family : std::uint8_t {
  kWraparound,  // Small and odd rings, and sizes that end around the ring's end.
  kCredits,     // The smallest and unequal queues, slow readers, counters about to wrap.
  kLifecycle,   // Short connections that are set up and ended in every way and order.
  kFaults,      // Kills, dead links and devices, and devices that give less than was asked.
  kGrowth,      // Buffers that grow and shrink, from and to tiny sizes.
  kAbsence,     // Programs that stay away for milliseconds or minutes, on many connections.
  kBypass,      // The same programs on TCP with a bypass, and all that may befall one.
  kAny,
};

Scenario generate(Family family, std::uint64_t seed);

}  // namespace weir::props
