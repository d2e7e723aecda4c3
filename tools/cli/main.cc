#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <new>

#include "tools/cli/cat.h"
#include "tools/cli/command_line.h"
#include "tools/cli/files.h"
#include "tools/cli/fuzz.h"
#include "tools/cli/reports.h"
#include "tools/units/units.h"
#include "weir/verbs.h"

namespace weir::cli {
namespace {

using units::format_duration;
using units::per_second;

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

// Unlike stdio, it reports a failed write.
void print(std::string_view text) { Output(kStandardStream).write(std::as_bytes(std::span(text))); }

class Runner {
 public:
  explicit Runner(bool json) : json_(json) {}

  int operator()(const PrintCommand& command) const {
    print(command.text);
    return 0;
  }

  int operator()(const DemoCommand& /*command*/) const {
    print(render(sim_demo()));
    if (!json_) print("\nThe figures are the model's. 'weir --help' shows what else to try.\n");
    return 0;
  }

  int operator()(const CopyCommand& command) const {
    const auto start = std::chrono::steady_clock::now();
    const CopyReport report = sim_copy(command.in, command.out, command.settings);
    const Duration elapsed = std::chrono::steady_clock::now() - start;
    if (report.took_standard_output) {
      std::fputs(render(report).c_str(), stderr);
    } else {
      print(render(report));
    }
    if (json_) return 0;
    fmt::print(stderr, "\nThe simulation took {} of wall-clock time, at {:.1f} MiB/s.\n",
               format_duration(elapsed), per_second(report.bytes, elapsed) / (1 << 20));
    return 0;
  }

  int operator()(const CatCommand& command) const {
    cat(verbs_stack(), command.endpoint);
    return 0;
  }

  int operator()(const BenchCommand& command) const {
    const Options& sizes = command.settings.sizes;
    if (command.simulated) {
      print(render(bench_simulated(command.plan, command.settings)));
    } else if (!command.address) {
      print(render(bench_this_host(command.plan, verbs_stack(), sizes)));
    } else if (command.listen) {
      bench_serve(verbs_stack(), {.address = *command.address, .listen = true, .sizes = sizes});
    } else {
      const Endpoint server{.address = *command.address, .listen = false, .sizes = sizes};
      print(render(bench_peer(command.plan, verbs_stack(), server)));
    }
    return 0;
  }

  int operator()(const RunCommand& command) const { return run_program(command); }

  int operator()(const StatCommand& /*command*/) const {
    print(render(status::list_sockets()));
    return 0;
  }

  int operator()(const DoctorCommand& /*command*/) const {
    const Diagnosis diagnosis = diagnose(survey_this_host());
    print(render(diagnosis));
    return diagnosis.is_ready() ? 0 : kFailed;
  }

  int operator()(const FuzzCommand& command) const {
    const props::FuzzReport report = fuzz_with_progress(command.options);
    print(render(report));
    if (!json_) {
      const auto elapsed =
          std::chrono::duration_cast<Duration>(std::chrono::duration<double>(report.seconds));
      fmt::print(stderr, "\nThat took {}, at {:.0f} scenarios and {:.0f} work requests a second.\n",
                 format_duration(elapsed), per_second(report.scenarios, elapsed),
                 per_second(report.work_requests, elapsed));
    }
    return report.failures == 0 ? 0 : kFailed;
  }

  int operator()(const ReplayCommand& command) const {
    const props::ReplayReport report = props::replay(command.file, [&](std::string_view line) {
      if (!json_) print(fmt::format("{}\n", line));
    });
    print(render(report));
    return report.failed ? kFailed : 0;
  }

 private:
  template <typename Report>
  std::string render(const Report& report) const {
    return json_ ? as_json(report) : as_text(report);
  }

  bool json_;
};

int complain(std::string message, int status) {
  // A path or a value may hold a line break.
  std::ranges::replace_if(
      message, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  std::fprintf(stderr, "weir: %s\n", message.c_str());
  return status;
}

int run(int argc, char** argv) try {
  const CommandLine line = parse_command_line(argc, argv);
  // A closed pipe or a file-size limit then fails the write, which is reported and cleaned up. A
  // program that is run would inherit that.
  if (!std::holds_alternative<RunCommand>(line.command)) {
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
  }
  return std::visit(Runner(line.json), line.command);
} catch (const UsageError& error) {
  return complain(error.what(), kBadUsage);
} catch (const std::bad_alloc&) {
  return complain("out of memory; ask for smaller buffers, or raise the limit", kFailed);
} catch (const std::logic_error& error) {
  return complain(
      fmt::format("{}; this is a bug in Weir, so please report it with the command", error.what()),
      kFailed);
} catch (const std::exception& error) {
  return complain(error.what(), kFailed);
}

}  // namespace
}  // namespace weir::cli

int main(int argc, char** argv) { return weir::cli::run(argc, argv); }
