#pragma once

#include "props/run/run.h"
#include "props/scenario/scenario.h"

namespace weir::props {

// Plays a scenario on two simulated hosts with every checker on. Then it stops the faults, and
// reads, shuts down and closes whatever is left: all of that must finish, and leave nothing behind.
Run simulate(const Scenario& scenario, const Narrator& narrator = {});

}  // namespace weir::props
