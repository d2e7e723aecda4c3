// The fuzzer without the rest of the weir command, which is quick to link against a planted bug.
#include <fmt/core.h>

#include <exception>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "props/fuzz/fuzz.h"
#include "props/fuzz/replay.h"

namespace weir::props {
namespace {

constexpr const char* kUsage =
    "usage: campaign [--seconds N] [--runs N] [--seed N] [--jobs N] [--max-failures N]\n"
    "                [--shrink 0|1] [--directory FOLDER]\n"
    "       campaign --replay FILE";

FuzzOptions parse(std::span<char*> words) {
  FuzzOptions options{.max_failures = 1};
  if (words.size() % 2 != 0) throw std::invalid_argument("an option has no value");
  for (; !words.empty(); words = words.subspan(2)) {
    const std::string_view name = words[0];
    const std::string value = words[1];
    if (name == "--seconds") {
      options.duration.emplace(std::stod(value));
    } else if (name == "--runs") {
      options.runs = std::stoull(value);
    } else if (name == "--seed") {
      options.seed = std::stoull(value);
    } else if (name == "--jobs") {
      options.jobs = static_cast<unsigned>(std::stoul(value));
    } else if (name == "--max-failures") {
      options.max_failures = std::stoull(value);
    } else if (name == "--shrink") {
      options.shrink = value != "0";
    } else if (name == "--directory") {
      options.directory = value;
    } else {
      throw std::invalid_argument("unknown option");
    }
  }
  return options;
}

int run_fuzzer(const FuzzOptions& options) {
  const FuzzReport report = fuzz(options);
  for (const FuzzFailure& failure : report.saved) {
    fmt::print("FAILED {} after {} cases: {}\n  {} steps, from {}: {}\n", failure.invariant,
               failure.cases, failure.detail, failure.steps, failure.steps_before_shrinking,
               failure.replay_command);
  }
  fmt::print("{} scenarios, {} failures, {} work requests, {:.2f} CPU seconds, digest {:016x}\n",
             report.scenarios, report.failures, report.work_requests, report.cpu_seconds,
             report.digest);
  if (report.failures != 0) return 1;
  for (const RareStateCount& state : report.rare_states) {
    fmt::print("{:>10} {}\n", state.scenarios, state.name);
  }
  return 0;
}

int run_replay(const char* file) {
  const ReplayReport report = replay(file, [](std::string_view line) { fmt::print("{}\n", line); });
  if (report.failed) fmt::print("FAILED {}: {}\n", report.invariant, report.detail);
  return report.failed ? 1 : 0;
}

}  // namespace
}  // namespace weir::props

int main(int argc, char** argv) {
  using namespace weir::props;
  const std::span words(argv + 1, argv + argc);
  try {
    if (words.size() == 2 && words[0] == std::string_view("--replay")) return run_replay(words[1]);
    return run_fuzzer(parse(words));
  } catch (const std::logic_error&) {
    fmt::print(stderr, "{}\n", kUsage);
  } catch (const std::exception& error) {
    fmt::print(stderr, "campaign: {}\n", error.what());
  }
  return 2;
}
