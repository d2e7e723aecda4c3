#include "tools/bench/comparison/workloads/trial.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <sstream>
#include <stdexcept>

namespace weir::comparison {

std::string Trial::text() const {
  return fmt::format("{} {} {} {} {} {:d}", name, static_cast<int>(kind), bytes, burst, count,
                     waits);
}

Trial Trial::parse(const std::string& text) {
  Trial trial;
  int kind = 0;
  std::istringstream words(text);
  if (!(words >> trial.name >> kind >> trial.bytes >> trial.burst >> trial.count >> trial.waits)) {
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

double per_second(std::uint64_t count, Duration elapsed) {
  return static_cast<double>(count) / std::chrono::duration<double>(elapsed).count();
}

Figures latency_figures(const std::string& name, std::vector<Duration> latencies) {
  std::ranges::sort(latencies);
  const auto at = [&](std::size_t percent) {  // By nearest rank.
    return static_cast<double>(latencies[(latencies.size() * percent + 99) / 100 - 1].count());
  };
  const Duration total = std::accumulate(latencies.begin(), latencies.end(), Duration{});
  return {{name, static_cast<double>(total.count()) / static_cast<double>(latencies.size())},
          {name + "_p50", at(50)},
          {name + "_p99", at(99)}};
}

}  // namespace weir::comparison
