#include "tools/model/study/validation_page.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>
#include <vector>

#include "tools/model/calibration/reports.h"

namespace weir::study {
namespace {

using calibration::Measurement;
using calibration::Row;
using calibration::Validation;
using Rows = std::span<const Row>;
using Scale = plot::Axis::Scale;
using Style = plot::Series::Style;

// The runs of consecutive rows that have the same key.
template <typename Key>
std::vector<Rows> split(Rows rows, Key key) {
  std::vector<Rows> runs;
  while (!rows.empty()) {
    const auto end =
        std::ranges::find_if(rows, [&](const Row& row) { return key(row) != key(rows[0]); });
    runs.emplace_back(rows.begin(), end);
    rows = {end, rows.end()};
  }
  return runs;
}

std::vector<Rows> by_profile(Rows rows) {
  return split(rows, [](const Row& row) { return row.measured.profile; });
}

std::vector<Rows> by_test(Rows rows) {
  return split(rows, [](const Row& row) { return row.measured.test; });
}

plot::LinePlot empty_plot(const std::string& title, bool is_latency) {
  return {title, {"message", Scale::kBytes}, {is_latency ? "µs" : "GB/s", Scale::kLog}};
}

// The model as a line, and the measurements as dots of the same colour.
void add_curve(plot::LinePlot& plot, Rows rows, const std::string& name) {
  const std::size_t colour = plot.series.size() / 3;
  plot::Series model{name, {}, rows.size() > 1 ? Style::kLine : Style::kCrosses, colour};
  plot::Series measured{"", {}, Style::kMarkers, colour};
  plot::Series noisy{"", {}, Style::kHollowMarkers, colour};
  for (const Row& row : rows) {
    const double unit = row.measured.test.is_latency ? 1 : 1e9;
    const double bytes = row.measured.bytes;
    model.points.push_back({bytes, row.modeled / unit});
    (row.measured.use == Measurement::Use::kNoisy ? noisy : measured)
        .points.push_back({bytes, row.measured.value / unit});
  }
  plot.series.insert(plot.series.end(), {model, measured, noisy});
}

// Of each adapter, the test of that kind with the most measurements to trust.
plot::LinePlot overview(const Validation& validation, bool is_latency) {
  const auto weight = [&](Rows rows) {
    return std::ranges::count_if(rows, [&](const Row& row) {
      return row.measured.test.is_latency == is_latency &&
             row.measured.use != Measurement::Use::kNoisy;
    });
  };
  plot::LinePlot plot = empty_plot(fmt::format("{}: the model (lines) and real adapters (dots)",
                                               is_latency ? "Latency" : "Bandwidth"),
                                   is_latency);
  for (const Rows adapter : by_profile(validation.rows)) {
    const Rows rows = std::ranges::max(by_test(adapter), {}, weight);
    add_curve(plot, rows, rows[0].measured.profile + ", " + label_of(rows[0].measured.test));
  }
  return plot;
}

void add_adapter(plot::Page& page, Rows rows) {
  page.heading(rows[0].measured.profile);
  for (const bool is_latency : {true, false}) {
    plot::LinePlot plot = empty_plot(is_latency ? "Latency" : "Bandwidth", is_latency);
    for (const Rows test : by_test(rows)) {
      if (test[0].measured.test.is_latency == is_latency)
        add_curve(plot, test, label_of(test[0].measured.test));
    }
    if (!plot.series.empty()) page.figure(plot);
  }
  page.folded_table(fmt::format("All {} rows", rows.size()), calibration::table_of(rows));
  std::set<std::string> sources;
  for (const Row& row : rows) sources.insert(row.measured.source);
  page.paragraph(fmt::format("The measurements were published at {}", fmt::join(sources, " and ")));
}

}  // namespace

std::string as_html(const Validation& validation) {
  const auto out_of_bounds = std::ranges::count(validation.rows, false, &Row::holds);
  const auto judged = std::ranges::count_if(
      validation.rows, [](const Row& row) { return row.measured.use != Measurement::Use::kNoisy; });
  plot::Page page("Weir's adapter model against measurements");
  page.paragraph(
      "perftest's tests, run through the driver and the model, beside what users published for "
      "real adapters. A line or a cross is the model, and a dot a measurement. A hollow dot is "
      "irregular in its source, and is neither fitted nor judged.");
  page.conclusion(
      validation.holds()
          ? fmt::format("The model is within its bounds on all {} rows that are judged.", judged)
          : fmt::format("The model is outside its bounds. {} of {} rows miss their own.",
                        out_of_bounds, judged));
  page.figure(overview(validation, true));
  page.figure(overview(validation, false));
  page.paragraph("The median and the worst error. The fit never saw the rows that are held out.");
  page.table(calibration::table_of(validation.summaries));
  for (const Rows rows : by_profile(validation.rows)) add_adapter(page, rows);
  return page.html();
}

std::string as_svg(const Validation& validation) { return to_svg(overview(validation, true)); }

}  // namespace weir::study
