// `weir fuzz` and `weir replay`.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "tools/cli/commands/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/options.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/records.h"
#include "tools/cli/reports.h"

namespace weir::cli {
namespace {

using units::format_count;
using Seconds = std::chrono::duration<double>;

constexpr const char* kFuzzExamples = R"(  weir fuzz
  weir fuzz --seconds 600 --jobs 8 --seed 2
  weir fuzz --runs 100000 --json

A failure is shrunk and saved in the current folder, and the status is then 1. Ctrl-C ends the
campaign early, with its report.)";

constexpr const char* kReplayExamples = R"(  weir replay FILE | less
  weir replay FILE --trace timeline.json

The status is 1 if the scenario fails.)";

constexpr std::uint64_t kDefaultSeconds = 10;
constexpr std::uint64_t kMaxSeconds = 1'000'000'000;

volatile std::sig_atomic_t interrupted = 0;

// A second one ends the process.
void note_interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

double fraction_done(const props::FuzzOptions& options, const props::FuzzReport& so_far) {
  const double of_time = options.duration ? so_far.seconds / options.duration->count() : 0;
  const auto scenarios = static_cast<double>(so_far.scenarios);
  return std::max(of_time, options.runs ? scenarios / static_cast<double>(*options.runs) : 0);
}

// Ctrl-C ends it early, with the report so far.
props::FuzzReport fuzz_with_progress(const props::FuzzOptions& options) {
  if (std::signal(SIGINT, note_interrupt) == SIG_IGN) std::signal(SIGINT, SIG_IGN);
  ProgressBar bar;
  return props::fuzz(options, [&](const props::FuzzReport& so_far) {
    if (bar.due()) {
      bar.draw(fraction_done(options, so_far),
               fmt::format("{} scenarios, {} failed", format_count(so_far.scenarios),
                           format_count(so_far.failures)));
    }
    return interrupted == 0;
  });
}

int run(const props::FuzzOptions& options, bool json) {
  const props::FuzzReport report = fuzz_with_progress(options);
  print(render(report, json));
  if (!json) {
    const auto elapsed = std::chrono::duration_cast<Duration>(Seconds(report.seconds));
    fmt::print(stderr, "\nThat took {}, at {:.0f} scenarios and {:.0f} work requests a second.\n",
               units::format_duration(elapsed), units::per_second(report.scenarios, elapsed),
               units::per_second(report.work_requests, elapsed));
  }
  return report.failures == 0 ? 0 : kFailed;
}

}  // namespace

void add_fuzz(Command weir) {
  const Command command = weir.subcommand("fuzz", "Check the protocol in generated scenarios");
  command.examples(kFuzzExamples);
  auto& options = command.make<props::FuzzOptions>();
  add_count<decltype(options.duration), Seconds>(
      command, "--seconds", options.duration, {1, kMaxSeconds},
      fmt::format("Stop after this long (default {}, unless --runs is given)", kDefaultSeconds));
  add_count(command, "--runs", options.runs, {.min = 1}, "Stop after this many scenarios");
  add_seed(command, options.seed);
  add_count(command, "--jobs", options.jobs, {1, props::FuzzOptions::kMaxJobs},
            fmt::format("Worker processes (default {})", options.jobs));
  command.offer_json();
  command.action([command, &options] {
    if (!options.duration && !options.runs) options.duration = Seconds(kDefaultSeconds);
    return run(options, command.wants_json());
  });
}

void add_replay(Command weir) {
  const Command command = weir.subcommand("replay", "Run a saved scenario, event by event");
  command.examples(kReplayExamples);
  auto& file = command.make<std::string>();
  command.positional("FILE", file, "As saved by 'weir fuzz'").required();
  command.offer_json();
  const TraceOption& trace = TraceOption::add_to(command);
  const auto action = [command, &file] {
    const bool json = command.wants_json();
    const props::ReplayReport report = props::replay(file, [json](std::string_view line) {
      if (!json) print(fmt::format("{}\n", line));
    });
    print(render(report, json));
    return report.failed ? kFailed : 0;
  };
  command.action([action, &file, &trace] { return trace.around(action, {file}); });
}

}  // namespace weir::cli
