// What a comparison measured, and how it is shown.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/comparison/workloads/trial.h"

namespace weir::comparison {

inline constexpr const char* kWeir = "weir";

struct Spread {
  double median;
  double least;
  double most;
};

struct Contender {
  std::string name;
  std::function<Figures()> run;
};

struct Row {
  std::string figure;
  std::string label;
  double scale = 1;  // From the figure's unit to the label's.
  int decimals = 0;
};

// One table: a row for each figure, and a column for each contender.
class Section {
 public:
  // Ratios are Weir's median divided by that of each of `peers`.
  Section(std::string title, std::vector<std::string> peers, std::vector<Row> rows);

  // Runs each contender once a round. Who goes first changes every round.
  void measure(int rounds, std::vector<Contender> contenders);

  // Adds a figure that is, round by round, `figure` less what `base` had.
  void add_excess(const std::string& name, const std::string& figure, const std::string& base);

  [[nodiscard]] std::optional<Spread> spread(const std::string& contender,
                                             const std::string& figure) const;
  [[nodiscard]] std::optional<double> ratio(const std::string& peer,
                                            const std::string& figure) const;

  [[nodiscard]] const std::string& title() const { return title_; }
  [[nodiscard]] const std::vector<std::string>& contenders() const { return contenders_; }
  [[nodiscard]] const std::vector<std::string>& peers() const { return peers_; }
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }

 private:
  std::string title_;
  std::vector<std::string> contenders_;
  std::vector<std::string> peers_;
  std::vector<Row> rows_;
  std::map<std::string, std::map<std::string, std::vector<double>>> samples_;
};

struct Report {
  std::string label;  // Where the figures were taken.
  std::vector<Section> sections{};
};

// Markdown, which reads well in a terminal too.
std::string as_text(const Report& report);

// The first section's ratios are also at the top, as "ratio_to_PEER".
std::string as_json(const Report& report);

}  // namespace weir::comparison
