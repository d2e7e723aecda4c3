// scale [N]: opens N simulated connections, 10,000 by default, and prints what they cost.
#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <stdexcept>

#include "core/settings/units.h"
#include "tools/bench/scale/crowd.h"
#include "tools/model/plot/page.h"

int main(int argc, char** argv) try {
  using weir::units::format_duration;
  using weir::units::format_size;

  if (argc > 2) throw std::invalid_argument("give at most one argument: the number of connections");
  const std::size_t most = argc > 1 ? weir::units::parse_count(argv[1], 400, 20'000) : 10'000;
  const auto censuses =
      weir::bench::gather_crowd(std::array<std::size_t, 4>{1, most / 4, most / 2, most});

  weir::plot::Table table{{"connections", "set-up", "its CPU", "registered", "resident",
                           "round trip", "its CPU", "from sleep"}};
  for (const weir::bench::Census& census : censuses) {
    table.rows.push_back(
        {weir::units::format_count(census.connections), format_duration(census.set_up),
         format_duration(census.set_up_cpu), format_size(census.registered_bytes),
         format_size(census.resident_bytes), format_duration(census.round_trip),
         format_duration(census.round_trip_cpu), format_duration(census.round_trip_from_sleep)});
  }
  fmt::print("{}\nTimes are simulated, but CPU is this process's. Memory is that of both ends.\n",
             as_text(table));
  const std::vector<std::string> shortfalls = weir::bench::shortfalls(censuses);
  for (const std::string& line : shortfalls) fmt::print(stderr, "scale: {}\n", line);
  return shortfalls.empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "scale: %s\n", error.what());
  return 1;
}
