#pragma once

#include <string>

namespace weir::plot {

// Returns what the script prints. Throws std::runtime_error with gnuplot's complaint.
std::string run_gnuplot(const std::string& script);

}  // namespace weir::plot
