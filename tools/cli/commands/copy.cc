#include <fmt/core.h>

#include <chrono>

#include "tools/cli/commands/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/options.h"
#include "tools/cli/records.h"
#include "tools/cli/reports.h"

namespace weir::cli {
namespace {

constexpr const char* kExamples = R"(  weir sim copy in.bin out.bin
  weir sim copy in.bin out.bin --sndbuf 4099 --rcvbuf 5003 --sq 16 --rq 16
  head -c 10M /dev/urandom | weir sim copy - /dev/null --faults --seed 7 --json

A copy that fails leaves OUT as it was. The same seed gives the same report.)";

struct Copy {
  std::string in;
  std::string out;
  PairSettings settings;
};

int run(const Copy& copy, bool json) {
  const auto start = std::chrono::steady_clock::now();
  const CopyReport report = sim_copy(copy.in, copy.out, copy.settings);
  const Duration elapsed = std::chrono::steady_clock::now() - start;
  if (report.took_standard_output) {
    fmt::print(stderr, "{}", render(report, json));
  } else {
    print(render(report, json));
  }
  if (json) return 0;
  fmt::print(stderr, "\nThe simulation took {} of wall-clock time, at {:.1f} MiB/s.\n",
             units::format_duration(elapsed), units::per_second(report.bytes, elapsed) / (1 << 20));
  return 0;
}

}  // namespace

void add_demo(Command weir) {
  weir.offer_json();
  const TraceOption& trace = TraceOption::add_to(weir);
  const auto action = [weir] {
    print(render(sim_demo(), weir.wants_json()));
    if (weir.wants_json()) return 0;
    print("\nThe figures are the model's. 'weir --help' shows what else to try.\n");
    return 0;
  };
  weir.action([action, &trace] { return trace.around(action); });
}

void add_copy(Command sim) {
  const Command command = sim.subcommand("copy", "Stream a file between two simulated hosts");
  command.examples(kExamples);
  auto& copy = command.make<Copy>();
  command.positional("IN", copy.in, "File to read, or - for standard input").required();
  command.positional("OUT", copy.out, "File to write, or - for standard output").required();
  add_seed(command, copy.settings.seed);
  add_profile_option(command, copy.settings.profile);
  command.flag("--faults", copy.settings.faults,
               "Delay, lose, repeat and reorder all that RDMA's rules allow");
  command.offer_json();
  const TraceOption& trace = TraceOption::add_to(command);
  add_socket_sizes(command, copy.settings.sizes);
  command.action([command, &copy, &trace] {
    return trace.around([&] { return run(copy, command.wants_json()); }, {copy.in, copy.out});
  });
}

}  // namespace weir::cli
