// perftest's figures and a validation, for people and for programs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/model/calibration/validate.h"
#include "tools/model/plot/page.h"

namespace weir::calibration {

struct PerftestReport {
  Test test;
  std::string profile;
  std::vector<Figures> figures;
  bool is_sweep = false;  // If not, the JSON has its one size's figures at the top.
};

std::string as_text(const PerftestReport& report);
std::string as_json(const PerftestReport& report);

std::string as_text(const Validation& validation);
std::string as_json(const Validation& validation);

std::string label_of(const Test& test);  // Its name and flags, as they are typed.
plot::Table table_of(std::span<const Row> rows);
plot::Table table_of(std::span<const Summary> summaries);

}  // namespace weir::calibration
