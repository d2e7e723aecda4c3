#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "props/scenario/scenario.h"

namespace weir::props {

// The scenario with one thing removed or moved towards its default: the `index`th such edit, the
// boldest first. Nothing once the edits run out.
std::optional<Scenario> simpler(const Scenario& scenario, std::size_t index);

// Keeps every edit after which the scenario still fails, until none is left.
Scenario shrink(Scenario scenario, const std::function<bool(const Scenario&)>& still_fails);

}  // namespace weir::props
