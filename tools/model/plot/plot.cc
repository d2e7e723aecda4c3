#include "tools/model/plot/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string_view>

#include "core/settings/units.h"
#include "tools/model/plot/gnuplot.h"
#include "tools/model/plot/markup.h"

namespace weir::plot {
namespace {

using Scale = Axis::Scale;

// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr std::array kPalette{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                              "#e69f00", "#56b4e9", "#444444"};

constexpr const char* kLook = R"(set encoding utf8
set terminal svg size 640,460 dynamic noenhanced font 'Helvetica,Arial,sans-serif,13' background 'white'
set border 3 linecolor '#777777'
set tics nomirror out scale 0.5,0 textcolor '#333333'
set grid ytics linetype 1 linecolor '#e4e4e4'
set key below Left reverse samplen 2.5 spacing 1.1
set rmargin 4
set xlabel offset 0,0.7
set xtics offset 0,0.3
set ylabel offset 1,0
)";

const char* colour_of(std::size_t index) { return kPalette[index % kPalette.size()]; }

// gnuplot finds commands and markup inside strings, so it never sees the caller's. It lays out a
// placeholder of the same length, and the text takes that place in the SVG.
class Script {
 public:
  explicit Script(const std::string& title) { add("set title {} font ',15'", text(title)); }

  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    lines_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  std::string text(const std::string& shown) {
    constexpr std::size_t kWidest = 70;  // More would leave no room for the plot.
    if (shown.empty()) return "''";
    texts_.push_back(shown);
    return fmt::format("'{:~<{}}'", fmt::format("~{}~", texts_.size() - 1),
                       std::min(shown.size(), kWidest));
  }

  [[nodiscard]] std::string draw() const {
    const std::string drawn = run_gnuplot(lines_);
    std::size_t at = drawn.find("<svg");
    if (at == std::string::npos) {
      throw std::runtime_error("gnuplot drew no SVG; install it from the package gnuplot-nox");
    }
    std::string svg;
    for (std::size_t mark = 0; (mark = drawn.find('~', at)) != std::string::npos;) {
      svg.append(drawn, at, mark - at);
      svg += escape(texts_.at(std::stoul(drawn.substr(mark + 1, 8))));
      at = drawn.find_first_not_of('~', drawn.find('~', mark + 1));
    }
    return svg.append(drawn, at);
  }

 private:
  std::string lines_ = kLook;
  std::vector<std::string> texts_;
};

struct Range {
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  void include(double value) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
};

bool can_show(const Axis& axis, double value) {
  return std::isfinite(value) && (axis.scale == Scale::kLinear || value > 0);
}

std::string mark_of(Scale scale, double value) {
  if (scale != Scale::kBytes || value < 1024 || value > 0x1p60) {
    return fmt::format("{:.10g}{}", value, scale == Scale::kBytes ? " B" : "");
  }
  return units::format_size(static_cast<std::uint64_t>(value));
}

// gnuplot's own are whole decades, which leaves a narrow range with one mark or none.
std::vector<double> logarithmic_marks(Scale scale, const Range& range) {
  constexpr int kMostMarks = 8;
  const double base = scale == Scale::kLog ? 10 : 2;
  const auto power_of = [&](double value) { return std::log2(value) / std::log2(base); };
  const int first = static_cast<int>(std::floor(power_of(range.least)));
  const int last = static_cast<int>(std::ceil(power_of(range.most)));
  const int step = (last - first) / kMostMarks + 1;
  std::vector<double> factors{1};
  if (scale == Scale::kLog && range.most < 1000 * range.least) factors = {1, 2, 5};
  if (scale == Scale::kLog && range.most < 10 * range.least) factors = {1, 1.5, 2, 3, 4, 5, 7};
  std::vector<double> marks;
  for (int power = first; power <= last; power += step) {
    for (const double factor : factors) marks.push_back(factor * std::pow(base, power));
  }
  return marks;
}

void set_axis(Script& script, char name, const Axis& axis, const Range& range) {
  script.add("set {}label {}", name, script.text(axis.label));
  if (axis.scale == Scale::kLinear) {
    const double most = range.most > 0 ? range.most * 1.08 : 1;
    script.add("set {}range [{}:{}]", name, std::min(0.0, range.least * 1.08), most);
    return;
  }
  const double margin = std::max(1.1, std::pow(range.most / range.least, 0.04));
  script.add("set logscale {0}; set {0}range [{1}:{2}]", name, range.least / margin,
             range.most * margin);
  std::vector<std::string> marks;
  for (const double value : logarithmic_marks(axis.scale, range)) {
    marks.push_back(fmt::format("'{}' {:e}", mark_of(axis.scale, value), value));
  }
  script.add("set {}tics ({})", name, fmt::join(marks, ", "));
}

const char* style_of(Series::Style style) {
  switch (style) {
    case Series::Style::kLine:
      return "lines linewidth 2";
    case Series::Style::kDashedLine:
      return "lines linewidth 2 dashtype 2";
    case Series::Style::kMarkers:
      return "points pointtype 7 pointsize 0.7";
    case Series::Style::kHollowMarkers:
      return "points pointtype 6 pointsize 0.8";
    case Series::Style::kCrosses:
      return "points pointtype 2 pointsize 1.2 linewidth 1.5";
    case Series::Style::kLineAndMarkers:
      break;
  }
  return "linespoints linewidth 2 pointtype 7 pointsize 0.5";
}

std::string draw(Script& script, const std::string& title, const std::vector<std::string>& parts) {
  if (parts.empty()) throw std::invalid_argument(fmt::format("the plot '{}' is empty", title));
  script.add("plot {}", fmt::join(parts, ", "));
  return script.draw();
}

}  // namespace

void require_gnuplot() { run_gnuplot(kLook); }

std::string to_svg(const LinePlot& plot) {
  Script script(plot.title);
  Range across;
  Range up;
  std::vector<std::string> parts;
  for (std::size_t index = 0; index < plot.series.size(); ++index) {
    const Series& series = plot.series[index];
    std::string rows;
    for (const Point& point : series.points) {
      if (!can_show(plot.x, point.x) || !can_show(plot.y, point.y)) continue;
      across.include(point.x);
      up.include(point.y);
      rows += fmt::format("{} {}\n", point.x, point.y);
    }
    if (rows.empty()) continue;
    script.add("$series{} << END\n{}END", index, rows);
    parts.push_back(fmt::format("$series{} using 1:2 with {} linecolor '{}' title {}", index,
                                style_of(series.style), colour_of(series.colour.value_or(index)),
                                script.text(series.name)));
  }
  if (!parts.empty()) {
    set_axis(script, 'x', plot.x, across);
    set_axis(script, 'y', plot.y, up);
  }
  return draw(script, plot.title, parts);
}

std::string to_svg(const BarChart& chart) {
  Script script(chart.title);
  const double width = 0.8 / static_cast<double>(std::max<std::size_t>(chart.groups.size(), 1));
  Range up;
  std::vector<std::string> parts;
  for (std::size_t index = 0; index < chart.groups.size(); ++index) {
    const BarChart::Group& group = chart.groups[index];
    const double offset = (static_cast<double>(index) + 0.5) * width - 0.4;
    std::string rows;
    for (std::size_t at = 0; at < std::min(group.values.size(), chart.categories.size()); ++at) {
      const double value = group.values[at];
      if (!std::isfinite(value)) continue;
      up.include(value);
      rows += fmt::format(
          "{} {} {}\n", static_cast<double>(at) + offset, value,
          fmt::format(fmt::runtime(std::abs(value) < 100 ? "{:.3g}" : "{:.0f}"), value));
    }
    if (rows.empty()) continue;
    script.add("$group{} << END\n{}END", index, rows);
    parts.push_back(fmt::format(
        "$group{0} using 1:2 with boxes fillstyle solid noborder linecolor '{1}' title {2}, "
        "$group{0} using 1:2:(strcol(3)) with labels offset 0,0.5 font ',11' notitle",
        index, colour_of(index), script.text(group.name)));
  }
  std::vector<std::string> marks;
  marks.reserve(chart.categories.size());
  for (const std::string& category : chart.categories) {
    marks.push_back(fmt::format("{} {}", script.text(category), marks.size()));
  }
  script.add("set boxwidth {}; set xrange [-0.5:{}-0.5]", width * 0.92, marks.size());
  script.add("set xtics scale 0 ({})", fmt::join(marks, ", "));
  if (!parts.empty()) set_axis(script, 'y', {chart.y_label}, up);
  return draw(script, chart.title, parts);
}

}  // namespace weir::plot
