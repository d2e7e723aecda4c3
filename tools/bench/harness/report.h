// What a comparison measured, and how it is shown.
#pragma once

#include <string>
#include <vector>

#include "tools/bench/harness/rounds.h"

namespace weir::bench {

inline constexpr const char* kWeir = "weir";

struct Row {
  std::string figure;
  std::string label;
  double scale = 1;  // From the figure's unit to the label's.
  int decimals = 0;
};

// One table: a row for each figure, and a column for each contender.
struct Section {
  std::string title;
  std::vector<std::string> peers;  // Ratios are Weir's median divided by that of each of these.
  std::vector<Row> rows;
  Rounds rounds{};
};

struct Report {
  std::string label;  // Where the figures were taken.
  std::vector<Section> sections{};
};

// Markdown, which reads well in a terminal too.
std::string as_text(const Report& report);

// The first section's ratios are also at the top, as "ratio_to_PEER".
std::string as_json(const Report& report);

}  // namespace weir::bench
