// Weir beside bare verbs on the modeled adapter. Every run gives the same figures.
#include "tools/bench/compare/places.h"

namespace weir::bench {

Report compare_simulated(const Plan& plan) {
  using Kind = Trial::Kind;
  constexpr std::uint32_t kBulkBytes = 1 << 20;
  os::Command trials;
  for (const Trial& trial : {Trial{"rate_64", Kind::kStream, 64, 64, plan.count(2000)},
                             Trial{"round_trip_64", Kind::kRoundTrip, 64, 1, plan.count(2000)},
                             Trial{"bulk", Kind::kStream, kBulkBytes, 1, plan.count(100)},
                             Trial{"tail_10", Kind::kTail, 64, 10, plan.count(10)},
                             Trial{"tail_10000", Kind::kTail, 64, 10'000, plan.count(10)}}) {
    trials.push_back(trial.text());
  }
  const auto contender = [&](const std::string& name) {
    const os::Command command = os::Command{plan.programs + "/simulated", name} + trials;
    return Contender{name, [command] { return parse_figures(os::output_of(command)); }};
  };

  Section section{"The default profile",
                  {"floor"},
                  {{"rate_64", "64-byte messages, million/s", 1e-6, 1},
                   {"round_trip_64_p50", "64-byte round trip, p50 ns"},
                   {"round_trip_64_p99", "p99, ns"},
                   {"bulk", "1 MiB messages, GiB/s", 1.0 / 1024, 2},
                   {"copy_rate", "one core's copies, GiB/s", 1.0 / (1 << 30), 2},
                   {"tail_10_p50", "last of 10 messages, us", 1e-3, 1},
                   {"tail_10000_p50", "last of 10,000 messages, us", 1e-3, 1},
                   {"wake_up", "one thread wake-up, us", 1e-3, 1}}};
  section.rounds.take(1, {contender(kWeir), contender("floor")});
  return {"Simulated", {section}};
}

}  // namespace weir::bench
