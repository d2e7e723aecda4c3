// Two processes on this host: the C++ API's shared memory beside the kernel's sockets and two bare
// rings.
#include "tools/bench/compare/places.h"

namespace weir::bench {
namespace {

using Kind = Trial::Kind;

constexpr std::uint32_t kBulkBytes = 1 << 20;

Section measured(const Plan& plan, const std::string& title, const std::string& placement,
                 const std::vector<std::string>& names = {kWeir, "tcp", "unix", "rings"}) {
  Section section{title,
                  {"tcp", "rings"},
                  {{"round_trip_64", "64-byte round trip, mean us", 1e-3, 2},
                   {"round_trip_64_p99", "p99, us", 1e-3, 2},
                   {"rate_64", "64-byte messages, million/s", 1e-6, 2},
                   {"bulk", "1 MiB messages, GiB/s", kBulkBytes / double{1 << 30}, 1},
                   {"tail_1_p50", "one message to a sleeper, p50 us", 1e-3, 1}}};
  if (names.back() != "rings") section.peers.pop_back();
  for (const Trial& trial :
       {Trial{"round_trip_64", Kind::kRoundTrip, 64, 1, plan.count(20'000), true},
        Trial{"rate_64", Kind::kStream, 64, 64, plan.count(2000), true},
        Trial{"bulk", Kind::kStream, kBulkBytes, 1, plan.count(1000), true},
        Trial{"tail_1", Kind::kTail, 64, 1, plan.count(20), true}}) {
    std::vector<Contender> contenders;
    for (const std::string& name : names) {
      // With no system call they would be done in milliseconds.
      Trial own = trial;
      if ((name == kWeir || name == "rings") && trial.name == "rate_64") own.count *= 50;
      if (name == "rings" && trial.kind == Kind::kTail) continue;  // They never sleep.
      const os::Command command{"timeout", "60",      plan.programs + "/local",
                                name,      placement, own.text()};
      contenders.push_back({name, [command] { return parse_figures(os::output_of(command)); }});
    }
    section.rounds.take(plan.rounds, contenders);
  }
  return section;
}

}  // namespace

Report compare_api(const Plan& plan) {
  return {"Native, between two processes",
          {measured(plan, "A core for each end", "two-cores"),
           measured(plan, "Both ends on one core", "one-core"),
           // Rings that never sleep would wait out the rival's whole time slice at each turn.
           measured(plan, "Both ends and a busy program on one core", "busy-core",
                    {kWeir, "tcp", "unix"})}};
}

}  // namespace weir::bench
