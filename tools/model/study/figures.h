#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tools/model/plot/page.h"

namespace weir::study {

enum class Unit : std::uint8_t {
  kText,
  kCount,
  kBytes,
  kNanoseconds,
  kBytesPerSecond,
  kPerSecond,
  kShare,   // A fraction, shown in percent.
  kChange,  // Likewise, with its sign.
};

std::string show(double value, Unit unit);

// Measured values, from which a table, its plots and the JSON are all made.
struct Figures {
  struct Column {
    std::string key;  // In the JSON.
    std::string heading;
    Unit unit;
  };
  using Cell = std::variant<double, std::string>;

  std::string key;
  std::string caption;
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows{};

  template <typename... Values>
  void add_row(const Values&... values) {
    rows.push_back({cell(values)...});
  }

  [[nodiscard]] std::vector<double> values(std::string_view column) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view column) const;
  [[nodiscard]] std::string range(std::string_view column) const;  // "+1.0% to +7.5%"

  [[nodiscard]] plot::Table table() const;

  // Rates are plotted in GB/s and in millions a second.
  [[nodiscard]] plot::Series series(std::string_view x, std::string_view y, std::string name) const;
  [[nodiscard]] plot::BarChart::Group bars(std::string_view column, std::string name) const;

 private:
  template <typename Value>
  static Cell cell(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      return static_cast<double>(value);
    } else {
      return std::string(value);
    }
  }

  [[nodiscard]] std::size_t index_of(std::string_view column) const;
};

}  // namespace weir::study
