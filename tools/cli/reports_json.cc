#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/settings/units.h"
#include "tools/cli/reports.h"

namespace weir::cli {
namespace {

using units::per_second;

using Json = nlohmann::ordered_json;

// Goes up when a key is removed or changes its meaning.
constexpr int kVersion = 1;

std::string finish(const Json& fields) {
  Json document{{"version", kVersion}};
  document.update(fields);
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

double microseconds(Duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

// As a number it would lose digits in most readers.
std::string hexadecimal(std::uint64_t digest) { return fmt::format("{:016x}", digest); }

Json describe(const bench::Measurement& m) {
  Json result{
      {"test", bench::name_of(m.test.kind)},
      {"message_bytes", m.test.message_bytes},
      {"count", m.test.count},
      {"blocking", m.test.blocking},
      {"seconds", seconds(m.elapsed)},
      {"us_per_message", microseconds(m.elapsed) / static_cast<double>(m.messages())},
      {"messages_per_second", per_second(m.messages(), m.elapsed)},
      {"bytes_per_second", per_second(m.bytes(), m.elapsed)},
  };
  if (m.latency) {
    result["latency_us"] = {{"p50", microseconds(m.latency->p50)},
                            {"p90", microseconds(m.latency->p90)},
                            {"p99", microseconds(m.latency->p99)},
                            {"max", microseconds(m.latency->max)}};
  }
  return result;
}

}  // namespace

std::string as_json(const CopyReport& report) {
  const Options& sizes = report.settings.sizes;
  const sim::Counters& adapters = report.adapters;
  return finish({
      {"seed", report.settings.seed},
      {"faults", report.settings.faults},
      {"sizes",
       {{"sndbuf", sizes.send_buffer_bytes},
        {"rcvbuf", sizes.receive_buffer_bytes},
        {"sq", sizes.send_queue_size},
        {"rq", sizes.receive_queue_size},
        {"inline", sizes.inline_bytes}}},
      {"bytes", report.bytes},
      {"simulated_seconds", seconds(report.simulated_time)},
      {"bytes_per_second", per_second(report.bytes, report.simulated_time)},
      {"work_requests", adapters.work_requests},
      {"doorbells", adapters.doorbells},
      {"blueflame_posts", adapters.blueflame_posts},
      {"ring_wraps", report.ring_wraps},
      {"credit_updates", report.credit_updates},
      {"credit_stalls", report.credit_stalls},
      {"packets", adapters.packets},
      {"retransmissions", adapters.retransmissions},
      {"duplicates", adapters.duplicates},
      {"rnr_naks", adapters.rnr_naks + adapters.false_rnr_naks},
      {"torn_placements", adapters.torn_placements},
  });
}

std::string as_json(const BenchReport& report) {
  Json results = Json::array();
  for (const bench::Measurement& m : report.measurements) results.push_back(describe(m));
  return finish({{"backend", report.backend}, {"setting", report.setting}, {"results", results}});
}

std::string as_json(const props::FuzzReport& report) {
  Json rare_states = Json::object();
  for (const props::RareStateCount& state : report.rare_states) {
    rare_states[state.name] = state.scenarios;
  }
  Json saved = Json::array();
  for (const props::FuzzFailure& failure : report.saved) {
    saved.push_back({{"invariant", failure.invariant},
                     {"detail", failure.detail},
                     {"cases", failure.cases},
                     {"steps", failure.steps},
                     {"file", failure.file.string()},
                     {"replay_command", failure.replay_command}});
  }
  return finish({{"scenarios", report.scenarios},
                 {"failures", report.failures},
                 {"work_requests", report.work_requests},
                 {"digest", hexadecimal(report.digest)},
                 {"rare_states", rare_states},
                 {"saved", saved}});
}

std::string as_json(const props::ReplayReport& report) {
  return finish({{"failed", report.failed},
                 {"invariant", report.invariant},
                 {"detail", report.detail},
                 {"work_requests", report.work_requests},
                 {"digest", hexadecimal(report.digest)}});
}

}  // namespace weir::cli
