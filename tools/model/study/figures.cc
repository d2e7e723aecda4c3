#include "tools/model/study/figures.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/settings/units.h"

namespace weir::study {
namespace {

double plotted(double value, Unit unit) {
  switch (unit) {
    case Unit::kBytesPerSecond:
      return value / 1e9;
    case Unit::kPerSecond:
      return value / 1e6;
    default:
      return value;
  }
}

}  // namespace

std::string show(double value, Unit unit) {
  const auto whole = static_cast<std::uint64_t>(std::llround(std::abs(value)));
  switch (unit) {
    case Unit::kBytes:
      return whole < 1024 ? fmt::format("{} B", whole) : units::format_size(whole);
    case Unit::kNanoseconds:
      return units::format_count(whole) + " ns";
    case Unit::kBytesPerSecond:
      return fmt::format("{:.2f} GB/s", plotted(value, unit));
    case Unit::kPerSecond:
      return fmt::format("{:.2f} M/s", plotted(value, unit));
    case Unit::kShare:
      return fmt::format("{:.1f}%", value * 100);
    case Unit::kChange:
      return std::abs(value) < 0.0005 ? "0.0%" : fmt::format("{:+.1f}%", value * 100);
    default:
      return units::format_count(whole);
  }
}

std::size_t Figures::index_of(std::string_view column) const {
  return static_cast<std::size_t>(std::ranges::find(columns, column, &Column::key) -
                                  columns.begin());
}

std::vector<double> Figures::values(std::string_view column) const {
  std::vector<double> values;
  values.reserve(rows.size());
  for (const std::vector<Cell>& row : rows)
    values.push_back(std::get<double>(row.at(index_of(column))));
  return values;
}

std::vector<std::string> Figures::texts(std::string_view column) const {
  std::vector<std::string> texts;
  texts.reserve(rows.size());
  for (const std::vector<std::string>& row : table().rows)
    texts.push_back(row.at(index_of(column)));
  return texts;
}

std::string Figures::range(std::string_view column) const {
  const Unit unit = columns.at(index_of(column)).unit;
  const auto extremes = std::ranges::minmax(values(column));
  const std::string least = show(extremes.min, unit);
  const std::string most = show(extremes.max, unit);
  return least == most ? most : least + " to " + most;
}

plot::Table Figures::table() const {
  plot::Table table;
  for (const Column& column : columns) table.header.push_back(column.heading);
  for (const std::vector<Cell>& row : rows) {
    std::vector<std::string>& texts = table.rows.emplace_back();
    for (const Cell& cell : row) {
      const double* value = std::get_if<double>(&cell);
      texts.push_back(value != nullptr ? show(*value, columns.at(texts.size()).unit)
                                       : std::get<std::string>(cell));
    }
  }
  return table;
}

plot::BarChart::Group Figures::bars(std::string_view column, std::string name) const {
  plot::BarChart::Group group{std::move(name), values(column)};
  for (double& value : group.values) value = plotted(value, columns.at(index_of(column)).unit);
  return group;
}

plot::Series Figures::series(std::string_view x, std::string_view y, std::string name) const {
  plot::Series series{std::move(name)};
  const std::vector<double> across = values(x);
  for (const double up : bars(y, {}).values)
    series.points.push_back({across[series.points.size()], up});
  return series;
}

}  // namespace weir::study
