#pragma once

#include <span>

#include "backends/linux/status/listing.h"

namespace weir::status {

// Sets Line::tcp. The kernel tells nothing
// without its tcp_diag module, or for another network namespace.
void add_tcp_figures(std::span<Line> lines);

}  // namespace weir::status
