// Reports for people and for programs. Each ends with a newline.
#pragma once

#include <string>

#include "tools/cli/bench.h"
#include "tools/cli/sim_copy.h"

namespace weir::cli {

std::string as_text(const CopyReport& report);
std::string as_json(const CopyReport& report);

std::string as_text(const BenchReport& report);
std::string as_json(const BenchReport& report);

}  // namespace weir::cli
