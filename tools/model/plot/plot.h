// Plots as SVG, drawn by gnuplot. Every string is shown as it is: none is markup or a command.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weir::plot {

struct Axis {
  enum class Scale : std::uint8_t {
    kLinear,  // It includes zero.
    kLog,
    kPowersOfTwo,
    kBytes,  // Powers of two, marked "64 B", "4 KiB" and so on.
  };

  std::string label;
  Scale scale = Scale::kLinear;
};

// One that is not finite, or is not positive on a logarithmic axis, is left out.
struct Point {
  double x;
  double y;
};

struct Series {
  enum class Style : std::uint8_t {
    kLineAndMarkers,
    kLine,
    kDashedLine,
    kMarkers,
    kHollowMarkers,
    kCrosses
  };

  std::string name;  // An empty one is not in the legend.
  std::vector<Point> points{};
  Style style = Style::kLineAndMarkers;
  std::optional<std::size_t> colour{};  // An index into the palette. By default, the series' own.
};

struct LinePlot {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series{};
};

// Each category has one bar from each group, with its value written above it.
struct BarChart {
  struct Group {
    std::string name;
    std::vector<double> values;  // By category.
  };

  std::string title;
  std::string y_label;
  std::vector<std::string> categories{};
  std::vector<Group> groups{};
};

// Throws a std::runtime_error that names the package if gnuplot cannot be run. Call it before
// measuring what is to be plotted.
void require_gnuplot();

// A whole SVG file, which may also stand inside HTML. Throws std::runtime_error if gnuplot fails,
// and std::invalid_argument if there is nothing to draw.
std::string to_svg(const LinePlot& plot);
std::string to_svg(const BarChart& chart);

}  // namespace weir::plot
