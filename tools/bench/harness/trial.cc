#include "tools/bench/harness/trial.h"

#include <fmt/core.h>

#include <sstream>
#include <stdexcept>

namespace weir::bench {

std::string Trial::text() const {
  return fmt::format("{} {} {} {} {} {:d} {}", name, static_cast<int>(kind), bytes, burst, count,
                     waits, chatter_ms);
}

Trial Trial::parse(const std::string& text) {
  Trial trial;
  int kind = 0;
  std::istringstream words(text);
  if (!(words >> trial.name >> kind >> trial.bytes >> trial.burst >> trial.count >> trial.waits >>
        trial.chatter_ms)) {
    throw std::invalid_argument("'" + text + "' is no trial; let tools/compare run this program");
  }
  trial.kind = static_cast<Kind>(kind);
  return trial;
}

std::string text_of(const Figures& figures) {
  std::string text;
  for (const auto& [name, value] : figures) text += fmt::format("{} {}\n", name, value);
  return text;
}

Figures parse_figures(const std::string& text) {
  Figures figures;
  std::istringstream words(text);
  for (std::string name; words >> name;) {
    if (!(words >> figures[name])) throw std::runtime_error("a contender printed: " + text);
  }
  return figures;
}

Figures latency_figures(const std::string& name, const Times& times) {
  const auto figure = [](Duration time) { return static_cast<double>(time.count()); };
  return {{name, figure(times.total()) / static_cast<double>(times.count())},
          {name + "_p50", figure(times.percentile(50))},
          {name + "_p99", figure(times.percentile(99))}};
}

}  // namespace weir::bench
