#pragma once

#include <span>

#include "sim/profile.h"
#include "tools/model/calibration/validate.h"

namespace weir::calibration {

// Moves the parameters that are marked fitted, and no others, to where the squares of the errors
// have their least sum. Each error counts as a share of its bound. It looks only at the rows that
// bear the profile's name and are marked kFitted, and throws std::invalid_argument without any.
sim::Profile fit(sim::Profile profile, std::span<const Measurement> measurements);

}  // namespace weir::calibration
