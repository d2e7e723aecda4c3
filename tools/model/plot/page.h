// A report as one HTML file that loads nothing else. Every string is shown as it is.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/model/plot/markup.h"
#include "tools/model/plot/plot.h"

namespace weir::plot {

// A column whose cells all begin as numbers do is set to the right.
struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows{};
};

// In columns, for a terminal.
std::string as_text(const Table& table);

class Page {
 public:
  explicit Page(std::string_view title);

  void heading(std::string_view text);  // It is listed at the top of the page too.
  void paragraph(std::string_view text);
  void conclusion(std::string_view text);  // A paragraph that stands out.
  void table(const Table& table);
  void folded_table(std::string_view summary, const Table& table);  // A click opens it.

  // Consecutive ones stand side by side where there is room. They throw as to_svg() does.
  void figure(const LinePlot& plot);
  void figure(const BarChart& chart);

  [[nodiscard]] std::string html() const;

 private:
  std::string title_;
  std::string contents_;
  std::string body_;
  int headings_ = 0;
};

}  // namespace weir::plot
