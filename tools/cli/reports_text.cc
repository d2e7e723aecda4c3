#include <fmt/core.h>

#include <cmath>
#include <string_view>

#include "core/settings/units.h"
#include "tools/cli/reports.h"

namespace weir::cli {
namespace {

using units::format_count;
using units::format_duration;
using units::format_size;
using units::per_second;

std::string row(std::string_view label, std::string_view value) {
  return fmt::format("  {:<28}{:>16}\n", label, value);
}

std::string row(std::string_view label, std::uint64_t count) {
  return row(label, format_count(count));
}

std::string bit_rate(std::uint64_t bytes, Duration duration) {
  const double megabits = per_second(bytes, duration) * 8 / 1e6;
  return megabits < 1000 ? fmt::format("{:.1f} Mb/s", megabits)
                         : fmt::format("{:.2f} Gb/s", megabits / 1000);
}

std::string latency_table(const std::vector<bench::Measurement>& measurements) {
  constexpr std::string_view kColumns = "{:>12}{:>10}{:>10}{:>10}{:>10}{:>10}{:>10}\n";
  std::string rows;
  for (const bench::Measurement& m : measurements) {
    if (!m.latency) continue;
    rows += fmt::format(kColumns, format_size(m.test.message_bytes), format_count(m.test.count),
                        format_duration(m.elapsed / m.messages()), format_duration(m.latency->p50),
                        format_duration(m.latency->p90), format_duration(m.latency->p99),
                        format_duration(m.latency->max));
  }
  if (rows.empty()) return {};
  return "\nLatency: half a round trip\n" +
         fmt::format(kColumns, "size", "rounds", "mean", "p50", "p90", "p99", "max") + rows;
}

std::string bandwidth_table(const std::vector<bench::Measurement>& measurements) {
  constexpr std::string_view kColumns = "{:>12}{:>12}{:>14}{:>14}\n";
  std::string rows;
  for (const bench::Measurement& m : measurements) {
    if (m.latency) continue;
    const auto rate = static_cast<std::uint64_t>(std::round(per_second(m.messages(), m.elapsed)));
    rows += fmt::format(kColumns, format_size(m.test.message_bytes), format_count(m.test.count),
                        format_count(rate), bit_rate(m.bytes(), m.elapsed));
  }
  if (rows.empty()) return {};
  return "\nBandwidth: a burst one way, then one back\n" +
         fmt::format(kColumns, "size", "burst", "messages/s", "throughput") + rows;
}

}  // namespace

std::string as_text(const CopyReport& report) {
  const sim::Counters& adapters = report.adapters;
  std::string text =
      fmt::format("Streamed {} between two simulated hosts and verified it (seed {}{}).\n\n",
                  format_size(report.bytes), report.settings.seed,
                  report.settings.faults ? ", with faults" : "");
  text += row("bytes", report.bytes);
  text += row("simulated time", format_duration(report.simulated_time));
  text += row("throughput", bit_rate(report.bytes, report.simulated_time));
  text += row("work requests", adapters.work_requests);
  text += row("doorbells", adapters.doorbells);
  text += row("BlueFlame posts", adapters.blueflame_posts);
  text += row("ring wraps", report.ring_wraps);
  text += row("credit updates", report.credit_updates);
  text += row("credit stalls", report.credit_stalls);
  if (!report.settings.faults) return text;

  text += row("packets", adapters.packets);
  text += row("retransmissions", adapters.retransmissions);
  text += row("duplicates", adapters.duplicates);
  text += row("RNR NAKs", adapters.rnr_naks + adapters.false_rnr_naks);
  text += row("torn placements", adapters.torn_placements);
  return text;
}

std::string as_text(const BenchReport& report) {
  return fmt::format("Backend {}: {}. Every byte was verified.\n", report.backend, report.setting) +
         latency_table(report.measurements) + bandwidth_table(report.measurements);
}

std::string as_text(const props::FuzzReport& report) {
  std::string text = report.failures == 0 ? "No scenario failed.\n\n" : "Scenarios FAILED.\n\n";
  text += row("scenarios", report.scenarios);
  text += row("failures", report.failures);
  text += row("work requests", report.work_requests);
  text += row("digest", fmt::format("{:016x}", report.digest));
  text += "\nScenarios that reached each rare state:\n";
  for (const props::RareStateCount& state : report.rare_states) {
    text += row(state.name, state.scenarios);
  }
  for (const props::FuzzFailure& failure : report.saved) {
    text += fmt::format("\nScenario {} broke {}: {}\n  Shrunk from {} steps to {}.\n",
                        failure.cases, failure.invariant, failure.detail,
                        failure.steps_before_shrinking, failure.steps);
    if (!failure.file.empty()) text += "  " + failure.replay_command + '\n';
  }
  return text;
}

std::string as_text(const props::ReplayReport& report) {
  const std::string verdict =
      report.failed ? fmt::format("FAILED {}: {}", report.invariant, report.detail) : "Passed.";
  return fmt::format("\n{}\n{} work requests, digest {:016x}\n", verdict,
                     format_count(report.work_requests), report.digest);
}

}  // namespace weir::cli
