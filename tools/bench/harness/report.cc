#include "tools/bench/harness/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace weir::bench {
namespace {

using Line = std::vector<std::string>;

std::optional<double> ratio_of(const Section& section, const std::string& peer,
                               const std::string& figure) {
  const std::optional<Spread> ours = section.rounds.spread(kWeir, figure);
  const std::optional<Spread> theirs = section.rounds.spread(peer, figure);
  if (!ours || !theirs) return std::nullopt;
  return ours->median / theirs->median;
}

std::string cell(const std::optional<Spread>& spread, const Row& row) {
  if (!spread) return "";
  const auto shown = [&](double value) {
    return fmt::format("{:.{}f}", value * row.scale, row.decimals);
  };
  if (spread->least == spread->most) return shown(spread->median);
  return fmt::format("{} ({} to {})", shown(spread->median), shown(spread->least),
                     shown(spread->most));
}

std::string as_markdown(std::vector<Line> lines) {
  std::vector<std::size_t> widths(lines[0].size(), 3);
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  lines.insert(lines.begin() + 1, Line(widths.size(), "---"));
  std::string text;
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < line.size(); ++i)
      text += fmt::format("| {:{}} ", line[i], widths[i]);
    text += "|\n";
  }
  return text;
}

// Those that have a figure in one of its rows.
Line contenders_in(const Section& section) {
  Line contenders = section.rounds.contenders();
  std::erase_if(contenders, [&](const std::string& contender) {
    return std::ranges::none_of(section.rows, [&](const Row& row) {
      return section.rounds.spread(contender, row.figure).has_value();
    });
  });
  return contenders;
}

std::string as_text(const Section& section) {
  Line header{""};
  const Line contenders = contenders_in(section);
  for (const std::string& contender : contenders) header.push_back(contender);
  for (const std::string& peer : section.peers) header.push_back("weir / " + peer);
  std::vector<Line> lines{header};
  for (const Row& row : section.rows) {
    Line& line = lines.emplace_back(1, row.label);
    for (const std::string& contender : contenders) {
      line.push_back(cell(section.rounds.spread(contender, row.figure), row));
    }
    for (const std::string& peer : section.peers) {
      const std::optional<double> ratio = ratio_of(section, peer, row.figure);
      line.push_back(ratio ? fmt::format("{:.{}f}", *ratio, *ratio < 0.1 ? 3 : 2) : "");
    }
  }
  return section.title + "\n\n" + as_markdown(std::move(lines));
}

void add_ratios(nlohmann::ordered_json& json, const Section& section) {
  for (const std::string& peer : section.peers) {
    for (const Row& row : section.rows) {
      const std::optional<double> ratio = ratio_of(section, peer, row.figure);
      if (ratio) json["ratio_to_" + peer][row.figure] = *ratio;
    }
  }
}

}  // namespace

std::string as_text(const Report& report) {
  std::string text = report.label + ". Median (least to most) of the rounds.\n";
  for (const Section& section : report.sections) {
    if (!section.rows.empty()) text += "\n" + as_text(section);
  }
  return text;
}

std::string as_json(const Report& report) {
  nlohmann::ordered_json json{{"version", 1}, {"label", report.label}};
  add_ratios(json, report.sections.at(0));
  for (const Section& section : report.sections) {
    nlohmann::ordered_json& entry = json["sections"].emplace_back();
    entry["title"] = section.title;
    add_ratios(entry, section);
    for (const Row& row : section.rows) {
      nlohmann::ordered_json& figure = entry["figures"][row.figure] = {{"label", row.label}};
      for (const std::string& contender : section.rounds.contenders()) {
        const std::optional<Spread> spread = section.rounds.spread(contender, row.figure);
        if (!spread) continue;
        figure[contender] = {{"median", spread->median * row.scale},
                             {"least", spread->least * row.scale},
                             {"most", spread->most * row.scale}};
      }
    }
  }
  return json.dump(2) + "\n";
}

}  // namespace weir::bench
