#include "tools/bench/comparison/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace weir::comparison {
namespace {

using Line = std::vector<std::string>;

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

std::string as_text(const Section& section) {
  Line header{""};
  for (const std::string& contender : section.contenders()) header.push_back(contender);
  for (const std::string& peer : section.peers()) header.push_back("weir / " + peer);
  std::vector<Line> lines{header};
  for (const Row& row : section.rows()) {
    Line& line = lines.emplace_back(1, row.label);
    for (const std::string& contender : section.contenders()) {
      line.push_back(cell(section.spread(contender, row.figure), row));
    }
    for (const std::string& peer : section.peers()) {
      const std::optional<double> ratio = section.ratio(peer, row.figure);
      line.push_back(ratio ? fmt::format("{:.2f}", *ratio) : "");
    }
  }
  return section.title() + "\n\n" + as_markdown(std::move(lines));
}

void add_ratios(nlohmann::ordered_json& json, const Section& section) {
  for (const std::string& peer : section.peers()) {
    for (const Row& row : section.rows()) {
      const std::optional<double> ratio = section.ratio(peer, row.figure);
      if (ratio) json["ratio_to_" + peer][row.figure] = *ratio;
    }
  }
}

}  // namespace

Section::Section(std::string title, std::vector<std::string> peers, std::vector<Row> rows)
    : title_(std::move(title)), peers_(std::move(peers)), rows_(std::move(rows)) {}

void Section::measure(int rounds, std::vector<Contender> contenders) {
  for (const Contender& contender : contenders) {
    if (samples_.try_emplace(contender.name).second) contenders_.push_back(contender.name);
  }
  for (int round = 0; round < rounds; ++round) {
    for (const Contender& contender : contenders) {
      for (const auto& [figure, value] : contender.run()) {
        samples_[contender.name][figure].push_back(value);
      }
    }
    std::ranges::rotate(contenders, contenders.begin() + 1);
  }
}

void Section::add_excess(const std::string& name, const std::string& figure,
                         const std::string& base) {
  const std::vector<double>& bases = samples_.at(base).at(figure);
  for (auto& [contender, figures] : samples_) {
    if (contender == base || !figures.contains(figure)) continue;
    std::ranges::transform(figures[figure], bases, std::back_inserter(figures[name]), std::minus());
  }
}

std::optional<Spread> Section::spread(const std::string& contender,
                                      const std::string& figure) const {
  const auto& figures = samples_.at(contender);
  if (!figures.contains(figure)) return std::nullopt;
  std::vector<double> values = figures.at(figure);
  std::ranges::sort(values);
  const double median = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
  return Spread{median, values.front(), values.back()};
}

std::optional<double> Section::ratio(const std::string& peer, const std::string& figure) const {
  const std::optional<Spread> ours = spread(kWeir, figure);
  const std::optional<Spread> theirs = spread(peer, figure);
  if (!ours || !theirs) return std::nullopt;
  return ours->median / theirs->median;
}

std::string as_text(const Report& report) {
  std::string text = report.label + ". Median (least to most) of the rounds.\n";
  for (const Section& section : report.sections) text += "\n" + as_text(section);
  return text;
}

std::string as_json(const Report& report) {
  nlohmann::ordered_json json{{"version", 1}, {"label", report.label}};
  add_ratios(json, report.sections.at(0));
  for (const Section& section : report.sections) {
    nlohmann::ordered_json& entry = json["sections"].emplace_back();
    entry["title"] = section.title();
    add_ratios(entry, section);
    for (const Row& row : section.rows()) {
      nlohmann::ordered_json& figure = entry["figures"][row.figure] = {{"label", row.label}};
      for (const std::string& contender : section.contenders()) {
        const std::optional<Spread> spread = section.spread(contender, row.figure);
        if (!spread) continue;
        figure[contender] = {{"median", spread->median * row.scale},
                             {"least", spread->least * row.scale},
                             {"most", spread->most * row.scale}};
      }
    }
  }
  return json.dump(2) + "\n";
}

}  // namespace weir::comparison
