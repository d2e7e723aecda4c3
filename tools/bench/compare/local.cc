// Unmodified programs on this host: under the preload at its default settings, and on plain TCP.
#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>

#include "tools/bench/compare/places.h"
#include "tools/bench/compare/workloads.h"
#include "tools/bench/harness/bypass_log.h"

namespace weir::bench {
namespace {

using os::Command;
using Kind = Trial::Kind;

struct Case {
  std::string name;
  std::string label;
  Workload workload;
  double seconds;  // That a run should take. Zero if the workload decides.
  enum class Unit : std::uint8_t { kThousandsASecond, kGibASecond, kMicroseconds };
  Unit unit = Unit::kThousandsASecond;
  double least_operations = 500;  // So that on a slow host too each client is long busy.

  bool is_one_core = false;
  bool server_has_weir = true;
  bool client_has_weir = true;
};

std::vector<Case> all_cases(const Plan& plan) {
  const auto posix = [&](Kind kind, std::uint32_t bytes, std::uint32_t burst) {
    return posix_workload(plan.programs, {"trial", kind, bytes, burst, 0, true});
  };
  const Case round_trip{"round_trip_64", "64-byte round trip", posix(Kind::kRoundTrip, 64, 1), 0.4,
                        Case::Unit::kMicroseconds};
  const Case rate{"rate_64", "64-byte messages", posix(Kind::kStream, 64, 64), 0.4};
  const Case bulk{"bulk", "1 MiB messages", posix(Kind::kStream, 1 << 20, 1), 0.4,
                  Case::Unit::kGibASecond};
  const Case redis{"redis_16", "Redis GET, 16 clients",       redis_workload(16),
                   0.7,        Case::Unit::kThousandsASecond, 16'000};
  const Case nginx{"nginx", "nginx, 1 KiB, 16 connections", nginx_workload(true), 0};

  // Each of 100 clients takes a fifth of a second to count as busy, so that run is longer.
  std::vector<Case> cases{
      round_trip,
      rate,
      bulk,
      {"redis_1", "Redis GET, 1 client", redis_workload(1), 0.5},
      redis,
      {"redis_100", "Redis GET, 100 clients", redis_workload(100), 2, Case::Unit::kThousandsASecond,
       100'000},
      nginx,
      {"connect_echo", "a new connection for each 4-byte echo", posix(Kind::kConnect, 4, 1), 0.4},
      {"connect_nginx", "a new connection for each request to nginx", nginx_workload(false), 0},
      {"idle_in_turn", "Redis GET, 1,000 clients in turn", redis_workload(1000), 1},
      {"idle_beside_one", "Redis GET, 1 client beside 1,000 idle", redis_workload(1, 1000), 0.5}};
  const auto vary = [&](Case base, const char* name, const char* label) -> Case& {
    base.name = fmt::format("{}_{}", name, base.name);
    base.label = fmt::format("{}: {}", label, base.label);
    return cases.emplace_back(std::move(base));
  };
  for (const Case& base : {round_trip, rate, redis}) {
    vary(base, "plain_client", "client without Weir").client_has_weir = false;
  }
  for (const Case& base : {round_trip, rate, redis}) {
    vary(base, "plain_server", "server without Weir").server_has_weir = false;
  }
  for (const Case& base : {round_trip, rate, bulk, redis, nginx}) {
    vary(base, "one_core", "one core").is_one_core = true;
  }
  return cases;
}

// A word picks the case of that name, and those whose names go on from it: redis picks redis_16.
std::vector<Case> chosen_cases(const Plan& plan) {
  const auto picks = [](const std::string& word, const Case& each) {
    return (each.name + '_').starts_with(word + '_');
  };
  std::vector<Case> cases = all_cases(plan);
  for (const std::string& word : plan.only) {
    if (std::ranges::any_of(cases, [&](const Case& each) { return picks(word, each); })) continue;
    std::string names;
    for (const Case& each : cases) names += ' ' + each.name;
    throw std::invalid_argument(fmt::format("no row is named '{}'; give some of:{}", word, names));
  }
  std::erase_if(cases, [&](const Case& each) {
    const auto picks_it = [&](const std::string& word) { return picks(word, each); };
    return !plan.only.empty() && std::ranges::none_of(plan.only, picks_it);
  });
  return cases;
}

// Keeps a program to the nth processor that this one may use.
Command pinned(int nth) {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && nth-- == 0)
      return {"taskset", "-c", std::to_string(cpu), "env"};
  }
  throw std::runtime_error("this needs two processors; allow it more with taskset");
}

// One contender in one case. Contenders differ fiftyfold, so each finds its own count of
// operations.
class Runner {
 public:
  Runner(const Plan& plan, const Case& measured, bool is_weir)
      : plan_(plan), case_(measured), is_weir_(is_weir) {}

  Figures operator()() {
    const double wanted = plan_.is_quick ? case_.seconds / 8 : case_.seconds;
    const double least = case_.least_operations / (plan_.is_quick ? 2 : 1);
    while (true) {
      const BypassLog log;
      const Outcome outcome = case_.workload(launch(log), std::max(operations_, least));
      // Only a run that was too short is taken again, and only until one has been long enough.
      is_calibrated_ = is_calibrated_ || outcome.seconds >= wanted * 0.6;
      operations_ = outcome.operations * std::min(wanted / outcome.seconds, 30.0);
      if (is_calibrated_) return figures_of(outcome, log);
    }
  }

 private:
  [[nodiscard]] bool is_logged() const { return is_weir_ && case_.client_has_weir; }

  [[nodiscard]] Launch launch(const BypassLog& log) const {
    const std::string preload = "LD_PRELOAD=" + plan_.weir_preload;
    Launch launch{pinned(0), pinned(case_.is_one_core ? 0 : 1)};
    if (is_weir_ && case_.server_has_weir) launch.server.push_back(preload);
    if (is_logged()) launch.client = launch.client + Command{preload, log.variable()};
    return launch;
  }

  [[nodiscard]] Figures figures_of(const Outcome& outcome, const BypassLog& log) const {
    const double rate = outcome.operations / outcome.seconds;
    Figures figures{{case_.name, case_.unit == Case::Unit::kMicroseconds ? 1 / rate : rate},
                    {case_.name + "_cpu", outcome.cpu_seconds_each}};
    if (is_logged()) figures[case_.name + "_share"] = log.bypassed_bytes() / outcome.bytes;
    return figures;
  }

  const Plan& plan_;
  const Case& case_;
  bool is_weir_;
  double operations_ = 0;
  bool is_calibrated_ = false;
};

Row speed_row(const Case& each) {
  if (each.unit == Case::Unit::kMicroseconds) return {each.name, each.label + ", mean us", 1e6, 2};
  if (each.unit == Case::Unit::kGibASecond)
    return {each.name, each.label + ", GiB/s", 1. / 1024, 1};
  return {each.name, each.label + ", thousand/s", 1e-3, 1};
}

}  // namespace

Report compare_local(const Plan& plan) {
  rlimit files{};  // For a thousand clients.
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 16'384));
  setrlimit(RLIMIT_NOFILE, &files);

  Section speed{"Speed", {"tcp"}, {}};
  Section cpu{"CPU time of both ends, us for each message or request", {"tcp"}, {}};
  Section share{"Bytes that took the bypass, %", {}, {}};
  for (const Case& each : chosen_cases(plan)) {
    try {
      speed.rounds.take(plan.rounds,
                        {{kWeir, Runner(plan, each, true)}, {"tcp", Runner(plan, each, false)}});
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("in the row {}, {}", each.name, error.what()));
    }
    speed.rows.push_back(speed_row(each));
    cpu.rows.push_back({each.name + "_cpu", each.label, 1e6, 2});
    if (each.client_has_weir) share.rows.push_back({each.name + "_share", each.label, 100, 1});
  }
  cpu.rounds = share.rounds = speed.rounds;
  return {"Native, unmodified programs through loopback", {speed, cpu, share}};
}

}  // namespace weir::bench
