// The one file that includes CLI11, which is slow to compile.
#include "tools/cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <limits>

#include "tools/cli/version.h"
#include "tools/settings/settings.h"
#include "tools/units/units.h"

namespace weir::cli {
namespace {

using units::parse_count;
using units::parse_size;

constexpr const char* kExamples = R"(Examples:
  weir                                 Stream between two simulated hosts, and verify it
  weir sim copy in.bin out.bin         Copy a file over the modeled adapter
  weir cat --listen 0.0.0.0:7471       Talk to one peer over real RDMA
  weir bench --backend sim             Measure latency, message rate and throughput
  weir fuzz --seconds 60               Hunt for protocol faults on an adversarial adapter
  weir doctor                          Check that this host can use RDMA
  weir run -- redis-server             Put an unmodified program on RDMA

'weir SUBCOMMAND --help' tells more.)";

constexpr const char* kCopyExamples = R"(Examples:
  weir sim copy in.bin out.bin
  weir sim copy in.bin out.bin --sndbuf 4099 --rcvbuf 5003 --sq 16 --rq 16
  head -c 10M /dev/urandom | weir sim copy - /dev/null --faults --seed 7 --json

A copy that fails leaves OUT as it was. The same seed gives the same report.)";

constexpr const char* kCatExamples = R"(Examples:
  weir cat --listen 0.0.0.0:7471 </dev/null >received.tar
  tar c folder | weir cat 192.0.2.1:7471
  weir cat '[2001:db8::1]:7471' --rcvbuf 1M <request >reply

The peer may use Weir or rsockets. It ends when both its input and the peer's stream have ended,
with status 0 only if nothing was lost.)";

constexpr const char* kBenchExamples = R"(Examples:
  weir bench --backend sim
  weir bench --backend verbs                          Both ends on this host
  weir bench --backend verbs --listen 0.0.0.0:7471    On one host, and on another:
  weir bench --backend verbs 192.0.2.1:7471 --test latency --size 64,4k

The method, and the default sizes and counts, are those of librdmacm's rstream.)";

constexpr const char* kRunExamples = R"(Examples:
  weir run -- redis-server --port 6379
  weir run --require-rdma -- curl http://192.0.2.1/
  weir run --only 6379,192.0.2.0/24 --except 22 --log 1 -- ./server

RULES are ports and subnets of the listening end: 6379, 8000-8100, 192.0.2.0/24, 192.0.2.1:6379 or
[2001:db8::/32]:80. Each flag sets a variable that the preload reads: --require-rdma is
WEIR_REQUIRE_RDMA=1, --only is WEIR_ONLY, and so on. The exit status is the command's.)";

constexpr const char* kStatExamples = R"(Examples:
  weir stat
  weir stat --json | jq '.connections[] | select(.path == "tcp") | .reason'

It lists the sockets of your own programs that use the preload or libweir-rsocket. Root sees all.)";

constexpr const char* kDoctorExamples = R"(Examples:
  weir doctor
  sudo -u redis weir doctor --json     With that user's permissions

It sends only to this host's own addresses. The exit status is 0 if RDMA works, and 1 if not.)";

constexpr const char* kFuzzExamples = R"(Examples:
  weir fuzz
  weir fuzz --seconds 600 --jobs 8 --seed 2
  weir fuzz --runs 100000 --json

A failure is shrunk and saved in the current folder, and the status is then 1. Ctrl-C ends the
campaign early, with its report.)";

constexpr const char* kReplayExamples = R"(Examples:
  weir replay FILE | less

The status is 1 if the scenario fails.)";

constexpr std::uint64_t kDefaultFuzzSeconds = 10;
constexpr std::uint64_t kMaxFuzzSeconds = 1'000'000'000;
constexpr std::uint64_t kAny = std::numeric_limits<std::uint64_t>::max();

using Parser = std::uint64_t (*)(std::string_view text, std::uint64_t min, std::uint64_t max);

// Runs `parse`, and blames its complaint on the option.
template <typename Parse>
auto blame(const std::string& option, Parse parse) {
  try {
    return parse();
  } catch (const std::invalid_argument& error) {
    throw UsageError(option + ": " + error.what());
  }
}

// CLI11's own numbers would take "010" for 8. Stored is what `Target` holds, if it is an optional.
template <typename Target, typename Stored = Target>
CLI::Option* add_number(CLI::App& app, const std::string& name, Target& target, Parser parse,
                        std::uint64_t min, std::uint64_t max, const std::string& help) {
  const auto store = [=, &target](const std::string& text) {
    target = static_cast<Stored>(blame(name, [&] { return parse(text, min, max); }));
  };
  return app.add_option_function<std::string>(name, store, help)
      ->type_name(parse == parse_size ? "SIZE" : "N")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

CLI::Option* add_seed(CLI::App& app, std::uint64_t& seed) {
  return add_number(app, "--seed", seed, parse_count, 0, kAny,
                    fmt::format("Decides the whole simulated run (default {})", seed));
}

void add_sizes(CLI::App& app, Options& sizes) {
  const auto buffer = [&](const char* name, std::size_t& bytes, const char* which) {
    return add_number(
        app, name, bytes, parse_size, Options::kMinBufferBytes, Options::kMaxBufferBytes,
        fmt::format("{} buffer, such as 4099, 64k or 1MiB (default: automatic)", which));
  };
  const auto queue = [&](const char* name, std::uint32_t& size, const char* help) {
    return add_number(app, name, size, parse_count, Options::kMinQueueSize, Options::kMaxQueueSize,
                      fmt::format("{} (default {})", help, size));
  };
  for (CLI::Option* option : {
           buffer("--sndbuf", sizes.send_buffer_bytes, "Send"),
           buffer("--rcvbuf", sizes.receive_buffer_bytes, "Receive"),
           queue("--sq", sizes.send_queue_size, "Send queue: work requests in flight"),
           queue("--rq", sizes.receive_queue_size, "Receive queue: the peer's credit"),
           add_number(
               app, "--inline", sizes.inline_bytes, parse_size, 0, Options::kMaxInlineBytes,
               fmt::format("Largest send inside its request (default {})", sizes.inline_bytes)),
       }) {
    option->group("Socket sizes");
  }
}

CLI::Option* add_json(CLI::App& app, CommandLine& line) {
  return app.add_flag("--json", line.json, "Print the report as JSON");
}

template <typename Target>
CLI::Option* add_address(CLI::App& app, Target& target) {
  const auto store = [&target](const std::string& text) {
    const Result<Address> address = Address::parse(units::trim(text));
    if (!address) throw UsageError(fmt::format("'{}': {}", text, address.error().message()));
    target = *address;
  };
  return app
      .add_option_function<std::string>("ADDRESS:PORT", store,
                                        "Such as 192.0.2.1:7471 or [2001:db8::1]:7471")
      ->type_name("");
}

void add_copy(CLI::App& sim, CopyCommand& command, CommandLine& line) {
  CLI::App& app = *sim.add_subcommand("copy", "Stream a file between two simulated hosts");
  app.footer(kCopyExamples);
  app.add_option("IN", command.in, "File to read, or - for standard input")
      ->type_name("")
      ->required();
  app.add_option("OUT", command.out, "File to write, or - for standard output")
      ->type_name("")
      ->required();
  add_seed(app, command.settings.seed);
  app.add_flag("--faults", command.settings.faults,
               "Delay, lose, repeat and reorder all that RDMA's rules allow");
  add_json(app, line);
  add_sizes(app, command.settings.sizes);
  app.callback([&] { line.command = command; });
}

void add_cat(CLI::App& weir, CatCommand& command, CommandLine& line) {
  CLI::App& app = *weir.add_subcommand("cat", "Join standard input and output to a peer over RDMA");
  app.footer(kCatExamples);
  add_address(app, command.endpoint.address)->required();
  app.add_flag("-l,--listen", command.endpoint.listen,
               "Accept one connection there; port 0 picks a free one and prints it");
  add_sizes(app, command.endpoint.sizes);
  app.callback([&] { line.command = command; });
}

// Whether `text` is the first of two words, in any case.
bool choose(const char* option, const std::string& text, const char* first, const char* second) {
  const std::string word = units::to_lower(units::trim(text));
  if (word == first || word == second) return word == first;
  throw UsageError(fmt::format("{}: cannot use '{}'; give {} or {}", option, text, first, second));
}

void add_plan(CLI::App& app, BenchPlan& plan) {
  const auto store_kind = [&](const std::string& text) {
    const bool latency = choose("--test", text, "latency", "bandwidth");
    plan.kind = latency ? bench::Kind::kLatency : bench::Kind::kBandwidth;
  };
  const auto store_sizes = [&](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      plan.message_sizes.push_back(static_cast<std::uint32_t>(
          blame("--size", [&] { return parse_size(text, 1, bench::Test::kMaxMessageBytes); })));
    }
  };
  for (CLI::Option* option : {
           app.add_option_function<std::string>("--test", store_kind, "Run only these tests")
               ->type_name("latency|bandwidth"),
           app.add_option_function<std::vector<std::string>>("--size", store_sizes,
                                                             "Message sizes (default 64,4k,64k,1M)")
               ->type_name("SIZE,")
               ->delimiter(',')
               ->allow_extra_args(false),
           add_number<decltype(plan.count), std::uint32_t>(
               app, "--count", plan.count, parse_count, 1, bench::Test::kMaxCount,
               "Messages each way in each test (default: by size)"),
           app.add_flag("--blocking", plan.blocking, "Wait in each call, where the default spins"),
       }) {
    option->group("Tests, chosen at the connecting end");
  }
}

void add_bench(CLI::App& weir, BenchCommand& command, CommandLine& line) {
  CLI::App& app = *weir.add_subcommand("bench", "Measure latency, message rate and throughput");
  app.footer(kBenchExamples);
  const auto store_backend = [&](const std::string& text) {
    command.simulated = choose("--backend", text, "sim", "verbs");
  };
  app.add_option_function<std::string>("--backend", store_backend,
                                       "The modeled adapter, or a real one")
      ->type_name("sim|verbs")
      ->required();
  add_address(app, command.address);
  app.add_flag("-l,--listen", command.listen, "Answer one client there");
  CLI::Option* seed = add_seed(app, command.settings.seed);
  add_json(app, line);
  add_plan(app, command.plan);
  add_sizes(app, command.settings.sizes);
  app.callback([&, seed] {
    if (command.simulated && command.address) {
      throw UsageError("the simulator makes both hosts; drop the address, or use --backend verbs");
    }
    if (command.listen && !command.address) {
      throw UsageError("--listen requires ADDRESS:PORT; give one such as 0.0.0.0:7471");
    }
    if (command.listen && command.plan != BenchPlan{}) {
      throw UsageError("the connecting end chooses the tests; give their flags there");
    }
    if (!command.simulated && seed->count() > 0) {
      throw UsageError("only the simulator takes a seed; drop --seed, or use --backend sim");
    }
    line.command = command;
  });
}

void add_variable(CLI::App& app, const settings::Variable& variable, RunCommand& command) {
  const auto store = [&](const std::string& text) {
    settings::Settings scratch;
    blame(variable.flag, [&] { variable.apply(units::trim(text), scratch); });
    std::string& value = command.variables[variable.name];
    value = variable.holds_rules && !value.empty() ? value + ',' + text : text;
    if (variable.value_name == nullptr && text == "true") value = "1";
  };
  CLI::Option* const option = variable.value_name == nullptr
                                  ? app.add_flag(variable.flag)
                                  : app.add_option(variable.flag)->type_name(variable.value_name);
  option->description(variable.help)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(store);
}

// `tail` is what was typed from "--" on.
void add_run(CLI::App& weir, RunCommand& command, std::span<const char* const> tail,
             CommandLine& line) {
  CLI::App& app = *weir.add_subcommand("run", "Run -- COMMAND with its TCP sockets on RDMA");
  app.footer(kRunExamples);
  app.prefix_command();
  for (const settings::Variable& variable : settings::variables()) {
    add_variable(app, variable, command);
  }
  app.callback([&, tail] {
    std::vector<std::string>& words = command.words = app.remaining();
    if (!words.empty() && words[0].starts_with('-')) {
      throw UsageError(fmt::format("there is no option {}; see 'weir run --help'", words[0]));
    }
    // If the command has begun, the "--" is its own.
    words.insert(words.end(), tail.begin() + (words.empty() && !tail.empty()), tail.end());
    if (words.empty()) throw UsageError("no command to run; write: weir run [OPTIONS] -- COMMAND");
    line.command = command;
  });
}

template <typename Command>
void add_report(CLI::App& weir, const char* name, const char* help, const char* examples,
                CommandLine& line) {
  CLI::App& app = *weir.add_subcommand(name, help);
  app.footer(examples);
  add_json(app, line);
  app.callback([&] { line.command = Command{}; });
}

void add_fuzz(CLI::App& weir, FuzzCommand& command, CommandLine& line) {
  CLI::App& app = *weir.add_subcommand("fuzz", "Check the protocol in generated scenarios");
  app.footer(kFuzzExamples);
  props::FuzzOptions& options = command.options;
  using Seconds = std::chrono::duration<double>;
  add_number<decltype(options.duration), Seconds>(
      app, "--seconds", options.duration, parse_count, 1, kMaxFuzzSeconds,
      fmt::format("Stop after this long (default {}, unless --runs is given)",
                  kDefaultFuzzSeconds));
  add_number(app, "--runs", options.runs, parse_count, 1, kAny, "Stop after this many scenarios");
  add_seed(app, options.seed);
  add_number(app, "--jobs", options.jobs, parse_count, 1, props::FuzzOptions::kMaxJobs,
             fmt::format("Worker processes (default {})", options.jobs));
  add_json(app, line);
  app.callback([&] {
    if (!options.duration && !options.runs) options.duration = Seconds(kDefaultFuzzSeconds);
    line.command = command;
  });
}

void add_replay(CLI::App& weir, ReplayCommand& command, CommandLine& line) {
  CLI::App& app = *weir.add_subcommand("replay", "Run a saved scenario, event by event");
  app.footer(kReplayExamples);
  app.add_option("FILE", command.file, "As saved by 'weir fuzz'")->type_name("")->required();
  add_json(app, line);
  app.callback([&] { line.command = command; });
}

// As much of "weir sim copy" as was typed.
std::string typed_command(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return chosen.empty() ? app.get_name() : app.get_name() + ' ' + typed_command(*chosen.front());
}

}  // namespace

CommandLine parse_command_line(int argc, const char* const* argv) {
  CommandLine line;
  CopyCommand copy;
  CatCommand cat;
  BenchCommand bench;
  FuzzCommand fuzz;
  ReplayCommand replay;
  RunCommand run;

  // CLI11 would read meanings into the arguments of the program to run.
  const std::span words(argv, static_cast<std::size_t>(argc));
  if (argc > 1 && std::string_view(words[1]) == "run") {
    argc = static_cast<int>(std::ranges::find(words, std::string_view("--")) - words.begin());
  }

  CLI::App weir("TCP-like sockets over RDMA, on real adapters and on a modeled one.", "weir");
  weir.get_formatter()->column_width(28);
  weir.set_version_flag("--version", std::string("weir ") + kVersion, "Print the version and exit");
  weir.require_subcommand(0, 1);
  add_json(weir, line);

  CLI::App& sim = *weir.add_subcommand("sim", "Run on the modeled adapter; needs no hardware");
  sim.require_subcommand(1);
  add_copy(sim, copy, line);
  add_cat(weir, cat, line);
  add_bench(weir, bench, line);
  add_fuzz(weir, fuzz, line);
  add_replay(weir, replay, line);
  add_run(weir, run, words.subspan(static_cast<std::size_t>(argc)), line);
  add_report<StatCommand>(weir, "stat", "List running programs' sockets, and the path of each",
                          kStatExamples, line);
  add_report<DoctorCommand>(weir, "doctor", "Check this host's RDMA, and say how to fix it",
                            kDoctorExamples, line);
  weir.footer(kExamples);  // Last, or the subcommands would inherit it.

  try {
    weir.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    line.command = PrintCommand{std::string(version.what()) + '\n'};
  } catch (const CLI::CallForHelp&) {
    std::ostringstream help;
    weir.exit(CLI::CallForHelp(), help);
    line.command = PrintCommand{help.str()};
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see '{} --help'", error.what(), typed_command(weir)));
  }
  return line;
}

}  // namespace weir::cli
