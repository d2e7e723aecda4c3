#include "tools/model/calibration/reports.h"

#include <fmt/core.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>

namespace weir::calibration {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kJsonVersion = 1;

const char* name_of(Measurement::Use use) {
  constexpr std::array kNames{"fitted", "held out", "noisy"};
  return kNames.at(static_cast<std::size_t>(use));
}

std::string figure_of(const Measurement& row, double value) {
  if (row.test.is_latency) return fmt::format("{:.2f} us", value);
  return fmt::format("{:#.4g} Gb/s", value * 8 / 1e9);
}

std::string text_of(const Errors& errors) {
  if (errors.rows == 0) return "-";
  return fmt::format("{:.1f}% / {:.1f}%", 100 * errors.median, 100 * errors.worst);
}

Json json_of(const Errors& errors) {
  return {{"rows", errors.rows}, {"median", errors.median}, {"worst", errors.worst}};
}

Json json_of(const Test& test, const Figures& figures) {
  Json json{{"bytes", figures.bytes},
            {"inline", figures.was_inline},
            {"blueflame", figures.was_blueflame}};
  if (test.is_latency) {
    json["latency_us"] = figures.latency_us;
  } else {
    json["bytes_per_second"] = figures.bytes_per_second;
    json["messages_per_second"] = figures.messages_per_second;
  }
  return json;
}

// A profile's name may come from a file's, which need not be UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string label_of(const Test& test) {
  return test.name() + (test.blueflame ? "" : " --no-blueflame") +
         (test.inline_data ? "" : " --no-inline");
}

std::string as_text(const PerftestReport& report) {
  using Cells = std::vector<std::string>;
  const bool is_latency = report.test.is_latency;
  plot::Table table{is_latency ? Cells{"bytes", "latency (us)", "inline", "BlueFlame"}
                               : Cells{"bytes", "Gb/s", "MiB/s", "Mmsg/s", "BlueFlame"}};
  for (const Figures& figures : report.figures) {
    Cells& cells = table.rows.emplace_back(Cells{std::to_string(figures.bytes)});
    if (is_latency) {
      cells.push_back(fmt::format("{:.2f}", figures.latency_us));
      cells.emplace_back(figures.was_inline ? "yes" : "no");
    } else {
      cells.push_back(fmt::format("{:.2f}", figures.bytes_per_second * 8 / 1e9));
      cells.push_back(fmt::format("{:.2f}", figures.bytes_per_second / (1 << 20)));
      cells.push_back(fmt::format("{:.4f}", figures.messages_per_second / 1e6));
    }
    cells.emplace_back(figures.was_blueflame ? "yes" : "no");
  }
  return fmt::format("{} on {}, simulated\n\n{}", label_of(report.test), report.profile,
                     plot::as_text(table));
}

std::string as_json(const PerftestReport& report) {
  Json json{{"version", kJsonVersion}, {"test", report.test.name()}, {"profile", report.profile}};
  for (const Figures& figures : report.figures) {
    if (report.is_sweep) {
      json["results"].push_back(json_of(report.test, figures));
    } else {
      json.update(json_of(report.test, figures));
    }
  }
  return dump(json);
}

plot::Table table_of(std::span<const Row> rows) {
  plot::Table table{{"profile", "test", "bytes", "measured", "model", "error", "row"}};
  for (const Row& row : rows) {
    const Measurement& measured = row.measured;
    table.rows.push_back(
        {measured.profile, label_of(measured.test), std::to_string(measured.bytes),
         figure_of(measured, measured.value), figure_of(measured, row.modeled),
         fmt::format("{:+.1f}%", 100 * row.error()),
         name_of(measured.use) +
             (row.holds() ? "" : fmt::format(", BEYOND {:.0f}%", 100 * measured.bound()))});
  }
  return table;
}

plot::Table table_of(std::span<const Summary> summaries) {
  plot::Table table{{"median / worst", "latency", "bandwidth < 16 KiB", "from 16 KiB",
                     "held-out latency", "held-out bandwidth"}};
  for (const Summary& summary : summaries) {
    table.rows.push_back({summary.profile, text_of(summary.latency),
                          text_of(summary.small_bandwidth), text_of(summary.large_bandwidth),
                          text_of(summary.held_out_latency), text_of(summary.held_out_bandwidth)});
  }
  return table;
}

std::string as_text(const Validation& validation) {
  std::map<std::string, std::string> sources;
  for (const Row& row : validation.rows) sources[row.measured.profile] = row.measured.source;
  plot::Table credits{{"profile", "measurements published at"}};
  for (const auto& source : sources) credits.rows.push_back({source.first, source.second});

  return fmt::format(
      "{}\n{}\n{}\n{} Latency: a median of 5% and a worst of 15%. Bandwidth: 20% below\n"
      "16 KiB, and 5% from there up (10% on connectx-2). Noisy rows are not judged.\n",
      plot::as_text(table_of(validation.rows)), plot::as_text(credits),
      plot::as_text(table_of(validation.summaries)),
      validation.holds() ? "The bounds hold." : "THE BOUNDS DO NOT HOLD.");
}

std::string as_json(const Validation& validation) {
  Json json{{"version", kJsonVersion}, {"holds", validation.holds()}};
  for (const Summary& summary : validation.summaries) {
    json["summaries"].push_back({{"profile", summary.profile},
                                 {"latency", json_of(summary.latency)},
                                 {"small_bandwidth", json_of(summary.small_bandwidth)},
                                 {"large_bandwidth", json_of(summary.large_bandwidth)},
                                 {"held_out_latency", json_of(summary.held_out_latency)},
                                 {"held_out_bandwidth", json_of(summary.held_out_bandwidth)}});
  }
  for (const Row& row : validation.rows) {
    const Measurement& measured = row.measured;
    json["rows"].push_back({{"profile", measured.profile},
                            {"test", label_of(measured.test)},
                            {"bytes", measured.bytes},
                            {"unit", measured.test.is_latency ? "us" : "bytes/s"},
                            {"measured", measured.value},
                            {"model", row.modeled},
                            {"error", row.error()},
                            {"bound", measured.bound()},
                            {"use", name_of(measured.use)},
                            {"source", measured.source}});
  }
  return dump(json);
}

}  // namespace weir::calibration
