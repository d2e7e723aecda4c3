// Reports for people and for programs. Each ends with a newline.
#pragma once

#include <string>

#include "props/fuzz/fuzz.h"
#include "props/fuzz/replay.h"
#include "tools/cli/bench.h"
#include "tools/cli/sim_copy.h"

namespace weir::cli {

std::string as_text(const CopyReport& report);
std::string as_json(const CopyReport& report);

std::string as_text(const BenchReport& report);
std::string as_json(const BenchReport& report);

std::string as_text(const props::FuzzReport& report);
std::string as_json(const props::FuzzReport& report);

std::string as_text(const props::ReplayReport& report);
std::string as_json(const props::ReplayReport& report);

template <typename Report>
std::string render(const Report& report, bool json) {
  return json ? as_json(report) : as_text(report);
}

}  // namespace weir::cli
