#pragma once

#include <span>

#include "backends/linux/status/listing.h"

namespace weir::status {

// Weir is not on the path of a TCP connection, so the kernel has its figures. It gives none
// without its tcp_diag module, or for another network namespace.
void add_tcp_figures(std::span<Line> lines);

}  // namespace weir::status
