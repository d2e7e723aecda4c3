#include "tools/model/study/render.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/settings/units.h"

namespace weir::study {
namespace {

using Json = nlohmann::ordered_json;

std::string preface(const Study& study) {
  return fmt::format(
      "Each design decision against its alternative, on the model of {}. The figures are "
      "predictions: no published measurement covers batches or writes with immediate.",
      plot::printable(study.profile));
}

std::string wrapped(const std::string& paragraph) {
  constexpr std::size_t kColumns = 96;
  std::istringstream words(paragraph);
  std::string text;
  std::string line;
  for (std::string word; words >> word; line += (line.empty() ? "" : " ") + word) {
    if (!line.empty() && line.size() + word.size() >= kColumns)
      text += std::exchange(line, "") + '\n';
  }
  return text + line + '\n';
}

std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json json_of(const Figures& figures) {
  Json rows = Json::array();
  for (const std::vector<Figures::Cell>& cells : figures.rows) {
    Json& row = rows.emplace_back();
    for (const Figures::Column& column : figures.columns) {
      const Figures::Cell& cell = cells.at(row.size());
      if (column.unit == Unit::kText) {
        row[column.key] = std::get<std::string>(cell);
      } else if (column.unit == Unit::kCount || column.unit == Unit::kBytes) {
        row[column.key] = std::llround(std::get<double>(cell));
      } else {
        row[column.key] = std::get<double>(cell);
      }
    }
  }
  return rows;
}

double nanoseconds(sim::Picoseconds time) { return static_cast<double>(time) / sim::kNanosecond; }

const char* side_of(const Step& step) {
  return step.host == Explanation::kReceiver ? "receiver" : "sender";
}

}  // namespace

std::string as_text(const Study& study) {
  std::string text = wrapped(preface(study));
  for (const auto& [name, comparison] : study.comparisons) {
    text += fmt::format("\n{}\n{:=<{}}\n{}", comparison.title, "", comparison.title.size(),
                        wrapped(comparison.method));
    for (const Figures& figures : comparison.figures) {
      text += fmt::format("\n{}:\n{}", figures.caption, as_text(figures.table()));
    }
    text += '\n' + wrapped(comparison.finding);
  }
  return text;
}

std::string as_json(const Study& study) {
  Json json{{"version", 1}, {"profile", study.profile}, {"comparisons", Json::object()}};
  for (const auto& [name, comparison] : study.comparisons) {
    Json& entry = json["comparisons"][name] = {{"title", comparison.title},
                                               {"method", comparison.method},
                                               {"finding", comparison.finding}};
    for (const Figures& figures : comparison.figures) entry[figures.key] = json_of(figures);
  }
  return dump(json);
}

std::string as_html(const Study& study) {
  plot::Page page("Weir's design decisions on " + study.profile);
  page.paragraph(preface(study));
  for (const auto& [name, comparison] : study.comparisons) {
    page.heading(comparison.title);
    page.paragraph(comparison.method);
    page.conclusion(comparison.finding);
    for (const auto& drawing : comparison.plots) {
      std::visit([&](const auto& plot) { page.figure(plot); }, drawing);
    }
    for (const Figures& figures : comparison.figures) {
      page.paragraph(figures.caption + ':');
      page.table(figures.table());
    }
  }
  return page.html();
}

std::string as_text(const Explanation& explanation) {
  plot::Table table{{"host", "part", "stage", "spans", "ns", "share"}};
  const auto share = [&](sim::Picoseconds time) {
    return show(nanoseconds(time) / nanoseconds(explanation.total), Unit::kShare);
  };
  sim::Picoseconds sum = 0;
  for (const Step& step : explanation.steps) {
    sum += step.time;
    table.rows.push_back({side_of(step), name_of(step.track), step.stage,
                          units::format_count(step.spans),
                          fmt::format("{:.1f}", nanoseconds(step.time)), share(step.time)});
  }
  table.rows.push_back({"total", "", "", "", fmt::format("{:.1f}", nanoseconds(sum)), share(sum)});
  return fmt::format(
      "A message of {} on {} takes {:.1f} ns of simulated time,\n"
      "from the call of send() until the peer's receive() returns. Its critical path:\n\n{}",
      units::format_size(explanation.bytes), plot::printable(explanation.profile),
      nanoseconds(explanation.total), as_text(table));
}

std::string as_json(const Explanation& explanation) {
  Json stages = Json::array();
  for (const Step& step : explanation.steps) {
    stages.push_back({{"host", side_of(step)},
                      {"part", name_of(step.track)},
                      {"stage", step.stage},
                      {"spans", step.spans},
                      {"ns", nanoseconds(step.time)}});
  }
  return dump({{"version", 1},
               {"profile", explanation.profile},
               {"bytes", explanation.bytes},
               {"total_ns", nanoseconds(explanation.total)},
               {"stages", stages}});
}

}  // namespace weir::study
