#pragma once

#include "props/run/run.h"
#include "props/scenario/scenario.h"

namespace weir::props {

// As simulate(), for a scenario whose connections are TCP's with a bypass.
Run simulate_bypass(const Scenario& scenario, const Narrator& narrator);

}  // namespace weir::props
