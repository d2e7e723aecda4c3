// What the software costs: each contender on the in-process stand-in for the verbs libraries.
#include <array>

#include "tools/bench/compare/places.h"
#include "tools/model/plot/plot.h"

namespace weir::bench {
namespace {

using Kind = Trial::Kind;

constexpr const char* kLabel = "Native, on a stand-in for the verbs libraries";
constexpr std::uint32_t kBulkBytes = 32 << 10;

std::array<Trial, 3> main_trials(const Plan& plan) {
  return {{{"rate_64", Kind::kStream, 64, 64, plan.count(20'000)},
           {"round_trip_64", Kind::kRoundTrip, 64, 1, plan.count(100'000)},
           {"bulk", Kind::kStream, kBulkBytes, 1, plan.count(20'000)}}};
}

std::vector<Row> main_rows() {
  return {{"rate_64", "64-byte messages, million/s", 1e-6, 1},
          {"round_trip_64", "64-byte round trip, mean ns"},
          {"round_trip_64_p50", "p50, ns"},
          {"round_trip_64_p99", "p99, ns"},
          {"round_trip_64_above_floor", "p50 above the floor, ns"},
          {"bulk", "32 KiB messages, GiB/s", kBulkBytes / double{1 << 30}, 1},
          {"rate_64_wake_ups", "progress thread in bursts, thousand wake-ups/s", 1e-3},
          {"rate_64_cpu", "progress thread in bursts, % of a core", 100}};
}

// run(command) gives the figures of one contender, for its program and `mode`, which the trial
// follows.
template <typename Run>
std::vector<Contender> contenders(const Plan& plan, const os::Command& mode, Run run) {
  std::vector<Contender> all;
  for (const std::string& name : plan.only.empty() ? kNativeContenders : plan.only) {
    const os::Command command = os::Command{plan.programs + "/native_" + name} + mode;
    all.push_back({name, [=] { return run(command); }});
  }
  return all;
}

void time(Rounds& rounds, const Plan& plan, const os::Command& mode, const Trial& trial) {
  const auto run = [&](const os::Command& command) {
    return parse_figures(os::output_of(command + os::Command{trial.text()}));
  };
  rounds.take(plan.rounds, contenders(plan, mode, run));
}

Section timed(const Plan& plan, const std::string& title, const os::Command& mode,
              std::vector<Row> rows = main_rows()) {
  Section section{title, {"rsockets"}, std::move(rows)};
  for (const Trial& trial : main_trials(plan)) time(section.rounds, plan, mode, trial);
  section.rounds.derive("round_trip_64_above_floor", "round_trip_64_p50", "floor", std::minus());
  return section;
}

Section on_two_threads(const Plan& plan) {
  const os::Command mode{"two-threads", "adapter"};
  std::vector<Row> rows = main_rows();
  rows.insert(rows.end(), {{"tail_10_p50", "last of 10 messages, p50 us", 1e-3, 1},
                           {"tail_10000_p50", "last of 10,000 messages, p50 us", 1e-3, 1},
                           {"wake_up", "one thread wake-up, p50 us", 1e-3, 1}});
  Section section = timed(plan, "A thread for each end, as an adapter behaves", mode, rows);
  time(section.rounds, plan, mode, {"tail_10", Kind::kTail, 64, 10, plan.count(15)});
  time(section.rounds, plan, mode, {"tail_10000", Kind::kTail, 64, 10'000, plan.count(15)});
  section.rounds.take(plan.rounds, {{"floor", [] { return measure_wake_up("wake_up"); }}});
  return section;
}

// callgrind counts `rep movsb` once for each byte, so memcpy is told not to use it.
double instructions_of(const os::Command& command, const Trial& trial) {
  const os::Command callgrind{"env", "GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=1073741824",
                              "valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"};
  return number_after("Collected :",
                      os::Program(callgrind + command + os::Command{trial.text()}).finish().err);
}

// The difference between two runs leaves out set-up and the untimed pass.
Section counted(const Plan& plan, int rounds) {
  Section section{"Instructions of all threads, by callgrind",
                  {"rsockets"},
                  {{"rate_64", "a 64-byte message in a burst"},
                   {"round_trip_64", "a 64-byte round trip"},
                   {"bulk", "a 32 KiB message"}}};
  for (Trial trial : main_trials(plan)) {
    Trial shortest = trial;
    shortest.count = 1;
    trial.count /= 10;
    const auto run = [&](const os::Command& command) {
      const double more = instructions_of(command, trial) - instructions_of(command, shortest);
      return Figures{{trial.name, more / ((trial.count - 1) * trial.burst)}};
    };
    section.rounds.take(rounds, contenders(plan, {"one-thread", "free"}, run));
  }
  return section;
}

}  // namespace

Report compare_native(const Plan& plan) {
  return {kLabel,
          {timed(plan, "One thread at both ends, posts free", {"one-thread", "free"}),
           timed(plan, "One thread, as an adapter behaves: 100 ns a post, completions 1 us later",
                 {"one-thread", "adapter"}),
           counted(plan, 1), on_two_threads(plan)}};
}

Report count_instructions(const Plan& plan) { return {kLabel, {counted(plan, plan.rounds)}}; }

std::string plot_native(const Plan& plan) {
  plot::require_gnuplot();
  plot::LinePlot drawn{"Native: one thread at both ends, posts free, bursts of up to 64",
                       {"message size", plot::Axis::Scale::kBytes},
                       {"GiB/s", plot::Axis::Scale::kLog}};
  for (std::uint32_t bytes = 16; bytes <= 2 * kBulkBytes; bytes *= 2) {
    const std::uint32_t burst = std::clamp(kBulkBytes / bytes, 1U, 64U);
    Rounds rounds;
    time(rounds, plan, {"one-thread", "free"},
         {"rate", Kind::kStream, bytes, burst, plan.count(8000)});
    drawn.series.resize(rounds.contenders().size());
    for (std::size_t i = 0; i < drawn.series.size(); ++i) {
      drawn.series[i].name = rounds.contenders()[i];
      const double rate = rounds.median(drawn.series[i].name, "rate");
      drawn.series[i].points.push_back({static_cast<double>(bytes), rate * bytes / (1 << 30)});
    }
  }
  return plot::to_svg(drawn);
}

}  // namespace weir::bench
