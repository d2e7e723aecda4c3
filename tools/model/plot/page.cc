#include "tools/model/plot/page.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/model/plot/markup.h"

namespace weir::plot {
namespace {

constexpr const char* kStyle = R"(
body { font: 16px/1.5 system-ui, Helvetica, Arial, sans-serif; color: #1d2329; background: white;
       max-width: 76rem; margin: 2rem auto; padding: 0 1.25rem; overflow-wrap: anywhere; }
h1 { font-size: 1.9rem; margin-bottom: .5rem; }
h2 { font-size: 1.3rem; margin-top: 2.5rem; padding-top: 1rem; border-top: 1px solid #d9dde1; }
p { max-width: 52rem; }
.conclusion { padding: .5rem 1rem; border-left: 4px solid #0072b2; background: #eef5fa; }
nav { display: flex; flex-wrap: wrap; gap: .25rem 1.5rem; }
a, summary { color: #0063a0; cursor: pointer; }
figure { display: inline-block; vertical-align: top; margin: .5rem 0; width: min(100%, 37.5rem); }
figure svg { width: 100%; height: auto; }
.table { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums;
        overflow-wrap: normal; }
th, td { padding: .2rem .8rem; text-align: left; }
th { border-bottom: 2px solid #8a939b; vertical-align: bottom; }
tbody tr:nth-child(even) { background: #f3f5f7; }
.number { text-align: right; white-space: nowrap; }
)";

bool is_numeric(const Table& table, std::size_t column) {
  return std::ranges::all_of(table.rows, [&](const std::vector<std::string>& row) {
    return column >= row.size() || row[column].empty() ||
           row[column].find_first_of("+-0123456789") == 0;
  });
}

std::string html_row(const std::vector<std::string>& cells, const char* tag,
                     const std::vector<bool>& numeric) {
  std::string html = "<tr>";
  for (std::size_t column = 0; column < cells.size(); ++column) {
    html += fmt::format("<{0}{1}>{2}</{0}>", tag, numeric.at(column) ? " class=\"number\"" : "",
                        escape(cells[column]));
  }
  return html + "</tr>\n";
}

std::vector<bool> numeric_columns(const Table& table) {
  std::vector<bool> numeric(table.header.size());
  for (std::size_t column = 0; column < numeric.size(); ++column) {
    numeric[column] = is_numeric(table, column);
  }
  return numeric;
}

}  // namespace

std::string as_text(const Table& table) {
  std::vector<std::vector<std::string>> lines{table.header};
  lines.insert(lines.end(), table.rows.begin(), table.rows.end());
  std::vector<std::size_t> widths(table.header.size());
  for (std::vector<std::string>& cells : lines) {
    for (std::size_t column = 0; column < cells.size(); ++column) {
      cells[column] = printable(cells[column]);
      const auto characters = std::ranges::count_if(
          cells[column], [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
      widths.at(column) = std::max(widths.at(column), static_cast<std::size_t>(characters));
    }
  }
  const std::vector<bool> numeric = numeric_columns(table);
  std::string text;
  for (const std::vector<std::string>& cells : lines) {
    std::string line;
    for (std::size_t column = 0; column < cells.size(); ++column) {
      line += fmt::format(fmt::runtime(numeric[column] ? "  {:>{}}" : "  {:<{}}"), cells[column],
                          widths[column]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

Page::Page(std::string_view title) : title_(escape(title)) {}

void Page::heading(std::string_view text) {
  ++headings_;
  contents_ += fmt::format("<a href=\"#part-{}\">{}</a>\n", headings_, escape(text));
  body_ += fmt::format("<h2 id=\"part-{}\">{}</h2>\n", headings_, escape(text));
}

void Page::paragraph(std::string_view text) { body_ += fmt::format("<p>{}</p>\n", escape(text)); }

void Page::conclusion(std::string_view text) {
  body_ += fmt::format("<p class=\"conclusion\">{}</p>\n", escape(text));
}

void Page::table(const Table& table) {
  const std::vector<bool> numeric = numeric_columns(table);
  body_ += fmt::format("<div class=\"table\"><table>\n<thead>{}</thead>\n<tbody>\n",
                       html_row(table.header, "th", numeric));
  for (const std::vector<std::string>& row : table.rows) body_ += html_row(row, "td", numeric);
  body_ += "</tbody>\n</table></div>\n";
}

void Page::folded_table(std::string_view summary, const Table& table) {
  body_ += fmt::format("<details><summary>{}</summary>\n", escape(summary));
  this->table(table);
  body_ += "</details>\n";
}

void Page::figure(const LinePlot& plot) { body_ += "<figure>" + to_svg(plot) + "</figure>\n"; }

void Page::figure(const BarChart& chart) { body_ += "<figure>" + to_svg(chart) + "</figure>\n"; }

std::string Page::html() const {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
<nav>
{2}</nav>
{3}</body>
</html>
)",
                     title_, kStyle, contents_, body_);
}

}  // namespace weir::plot
