// Whole programs on a verbs device: under each preload, on TCP, and beside perftest and rstream.
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "tools/bench/compare/places.h"
#include "tools/bench/harness/bypass_log.h"

namespace weir::bench {
namespace {

using os::Command;
using os::Program;
using std::to_string;
using Kind = Trial::Kind;

constexpr std::uint32_t kBulkBytes = 1 << 20;

// How a program is started so that its sockets go one way.
struct Carrier {
  std::string name;
  Command prefix;
  enum class Path : std::uint8_t { kTcp, kBypass, kDirect } path;
};

// On a slow host a connection may never make enough calls in a second to count as busy.
Carrier eager(Carrier carrier) {
  if (carrier.path == Carrier::Path::kBypass) carrier.prefix.emplace_back("WEIR_BYPASS=eager");
  return carrier;
}

// The far end of ssh hands its command to a shell, whatever this end does.
std::string for_remote_shell(const Command& command) {
  std::string line;
  for (const std::string& word : command) {
    line += " '";
    for (const char c : word) line += c == '\'' ? std::string("'\\''") : std::string(1, c);
    line += "'";
  }
  return line;
}

Command with_time_limit(const Command& command) { return Command{"timeout", "300"} + command; }

// Runs a server and its client, on a new port each time.
class Hosts {
 public:
  explicit Hosts(const Plan& plan) : plan_(plan) {}

  Figures run_trials(const Carrier& carrier, const std::vector<Trial>& trials) {
    if (carrier.path != Carrier::Path::kBypass) return run_posix(carrier, trials);
    Figures all;
    for (const Trial& trial : trials) all.merge(run_with_bypass(carrier, trial));
    return all;
  }

  // `output` is what perftest is to print: latency, bandwidth or message_rate. Its ends meet by
  // TCP, since with --rdma_cm the client can connect a second time before the server listens again.
  double run_perftest(const std::string& test, std::uint32_t bytes, std::uint32_t count,
                      const char* output) {
    const std::string port = next_port();
    const Command command{"ib_write_" + test,
                          "--CPU-freq",
                          fmt::format("--size={}", bytes),
                          fmt::format("--iters={}", std::max(count, 5U)),
                          "--port=" + port,
                          fmt::format("--output={}", output)};
    Program server(on_server(command));
    await_answer(on_server({"ss", "-Hltn", "sport = :" + port}), ":" + port);
    const std::string printed = os::output_of(with_time_limit(command + Command{plan_.address}));
    server.finish();
    return std::stod(printed);
  }

  Figures run_redis(const Carrier& carrier) {
    const std::string port = next_port();
    const Command where{"-h", plan_.address, "-p", port};
    const Command serve{"redis-server",     "--bind", plan_.address, "--port", port, "--save", "",
                        "--protected-mode", "no",     "--loglevel",  "warning"};
    Program server(on_server(carrier.prefix + serve), kShown);
    const Command ask = with_time_limit(Command{"redis-cli"} + where);
    await_answer(ask + Command{"ping"}, "PONG");

    const auto bytes_so_far = [&] {
      return redis_bytes(os::output_of(ask + Command{"info", "stats"}));
    };
    const bool has_bypass = carrier.path == Carrier::Path::kBypass;
    Figures figures;
    for (const std::string clients : {"1", "16"}) {
      const BypassLog log;
      const double before = bytes_so_far();
      const std::uint32_t requests = plan_.count(plan_.remote.empty() ? 20'000 : 1'000'000);
      // Each client must have the time to open its bypass.
      const Command gets{"--csv",
                         "-t",
                         "get",
                         "-c",
                         clients,
                         "-n",
                         to_string(std::max(requests, has_bypass ? 4000U : 0U))};
      const Command benchmark = (has_bypass ? Command{log.variable()} : Command{}) +
                                Command{"redis-benchmark"} + where + gets;
      // Its second line is "GET","REQUESTS A SECOND", and more.
      figures["redis_" + clients] = number_after(R"("GET",")", run_client(carrier, benchmark));
      if (has_bypass)
        figures["redis_" + clients + "_share"] = share_of(log, bytes_so_far() - before, true);
    }
    os::output_of(ask + Command{"shutdown", "nosave"});
    server.finish();
    return figures;
  }

  // These two give the microseconds for each message.

  double run_rstream(const std::string& test, std::uint32_t bytes, std::uint32_t count) {
    const bool is_burst = test == "bandwidth";
    const Command command =
        Command{"rstream", "-p", next_port(), "-S", to_string(bytes)} +
        Command{is_burst ? "-C" : "-I", to_string(count), is_burst ? "-I" : "-C", "1"};
    const std::string printed = run_listener(command, command + Command{"-s", plan_.address});
    return std::stod(printed.substr(printed.rfind(' ')));  // Its last column.
  }

  double run_weir_bench(const std::string& test, std::uint32_t bytes, std::uint32_t count) {
    const Command command{"weir", "bench", "--backend", "verbs", plan_.address + ":" + next_port()};
    const Command options{"--json", "--test=" + test, fmt::format("--size={}", bytes),
                          fmt::format("--count={}", count)};
    return number_after(R"("us_per_message":)",
                        run_listener(command + Command{"--listen"}, command + options));
  }

 private:
  static constexpr Program::Errors kShown = Program::Errors::kShown;

  std::string next_port() { return to_string(++port_); }

  [[nodiscard]] Command on_server(const Command& command) const {
    if (plan_.remote.empty()) return with_time_limit(command);
    return plan_.remote + Command{for_remote_shell(with_time_limit(command))};
  }

  Figures run_posix(const Carrier& carrier, const std::vector<Trial>& trials,
                    const Command& variables = {}) {
    Command arguments{plan_.address, next_port()};
    for (const Trial& trial : trials) arguments.push_back(trial.text());
    const std::string program = plan_.programs + "/posix";
    Program follower(on_server(carrier.prefix + Command{program, "follow"} + arguments), kShown);
    follower.await_output();
    const std::string printed =
        run_client(carrier, variables + Command{program, "lead"} + arguments);
    follower.finish();
    return parse_figures(printed);
  }

  // A trial is too short to wait for its bypass, which on a loaded host can take seconds to open.
  Figures run_with_bypass(const Carrier& carrier, Trial trial) {
    constexpr std::uint32_t kLongestChatterMs = 16'000;
    const bool is_busy = trial.kind != Kind::kConnect;
    for (trial.chatter_ms = 2000;; trial.chatter_ms *= 2) {
      const BypassLog log;
      Figures figures = run_posix(is_busy ? eager(carrier) : carrier, {trial}, {log.variable()});
      if (is_busy && log.bypassed_bytes() == 0 && trial.chatter_ms < kLongestChatterMs) {
        fmt::print(stderr, "compare: {} got no bypass in {} ms; trying for longer\n", trial.name,
                   trial.chatter_ms);
        continue;
      }
      figures[trial.name + "_share"] = share_of(log, figures.at(trial.name + "_bytes"), is_busy);
      return figures;
    }
  }

  static double share_of(const BypassLog& log, double bytes, bool is_busy) {
    if (is_busy && log.bypassed_bytes() == 0) {
      throw std::runtime_error("no byte took a bypass; run 'weir doctor' on both hosts\n" +
                               log.text());
    }
    return log.bypassed_bytes() / bytes;
  }

  // For programs that use RDMA by themselves. Returns what the client printed.
  [[nodiscard]] std::string run_listener(const Command& server, const Command& client) const {
    Program listener(on_server(server), kShown);
    await_answer(on_server({"rdma", "resource", "show", "cm_id", "state", "LISTEN"}),
                 fmt::format(":{}", port_));
    std::string printed = os::output_of(with_time_limit(client));
    listener.finish();
    return printed;
  }

  // A preload that fell back to TCP would give figures all the same.
  [[nodiscard]] std::string run_client(const Carrier& carrier, const Command& command) const {
    const auto tcp_sockets = [this] {
      const std::string filter = fmt::format("sport = :{0} or dport = :{0}", port_);
      return std::ranges::count(os::output_of({"ss", "-Htn", "state", "connected", filter}), '\n');
    };
    const auto before = tcp_sockets();
    std::string printed = os::output_of(with_time_limit(carrier.prefix + command));
    if (carrier.path == Carrier::Path::kDirect && tcp_sockets() > before) {
      throw std::runtime_error(carrier.name + " went by TCP; run 'weir doctor' on both hosts");
    }
    return printed;
  }

  const Plan& plan_;
  int port_ = 17'000;
};

}  // namespace

void await_answer(const Command& question, const std::string& answer) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(5);
  while (Program(question).wait().out.find(answer) == std::string::npos) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error(fmt::format("a server did not start: '{}' never printed '{}'",
                                           fmt::join(question, " "), answer));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

Report compare_rstream(const Plan& plan) {
  Hosts hosts(plan);
  const auto contender = [&](const char* name, auto run) {
    const auto all = [&, run] {
      return Figures{{"latency_64", (hosts.*run)("latency", 64, plan.count(100'000))},
                     {"rate_64", 1e6 / (hosts.*run)("bandwidth", 64, plan.count(100'000))},
                     {"bulk", 1e6 / (hosts.*run)("bandwidth", kBulkBytes, plan.count(100))}};
    };
    return Contender{name, all};
  };
  Section section{"weir bench and rstream, with rstream's sizes, counts and method",
                  {"rstream"},
                  {{"latency_64", "64 B latency, us", 1, 1},
                   {"rate_64", "64 B messages/s"},
                   {"bulk", "1 MiB throughput, Mb/s", kBulkBytes * 8 / 1e6}}};
  section.rounds.take(plan.rounds, {contender(kWeir, &Hosts::run_weir_bench),
                                    contender("rstream", &Hosts::run_rstream)});
  return {"Soft-RoCE under emulation", {section}};
}

Report compare_sockets(const Plan& plan, const std::string& label) {
  using Path = Carrier::Path;
  const Command preloaded{"env", "LD_PRELOAD=" + plan.weir_preload};
  // Left to choose, two ends on one host would take shared memory.
  const Carrier weir{kWeir, preloaded + Command{"WEIR_TRANSPORTS=rdma"}, Path::kBypass};
  const Carrier direct{"direct", preloaded + Command{"WEIR_REQUIRE_RDMA=1"}, Path::kDirect};
  const Carrier rsockets{"rsockets", {"env", "LD_PRELOAD=" + plan.rsockets_preload}, Path::kDirect};
  const Carrier tcp{"tcp", {}, Path::kTcp};

  // An emulated device is a hundred times slower than a real one.
  const bool is_one_host = plan.remote.empty();
  const auto count = [&](std::uint32_t few) { return plan.count(is_one_host ? few : 100 * few); };
  std::vector<Trial> trials{{"rate_64", Kind::kStream, 64, 64, count(1000), true},
                            {"round_trip_64", Kind::kRoundTrip, 64, 1, count(5000)},
                            {"waiting_round_trip_64", Kind::kRoundTrip, 64, 1, count(2000), true},
                            {"bulk", Kind::kStream, kBulkBytes, 1, count(40), true}};
  if (is_one_host) {  // These need one clock.
    trials.push_back({"tail_10", Kind::kTail, 64, 10, plan.count(30)});
    trials.push_back({"tail_1000", Kind::kTail, 64, 1000, plan.count(15)});
  }

  Hosts hosts(plan);
  const auto program = [&](const Carrier& carrier) {
    // A queue pair takes twenty times as long to make as a TCP connection.
    std::vector<Trial> own = trials;
    own.push_back({"connections", Kind::kConnect, 4, 1,
                   plan.count(carrier.path == Path::kDirect ? 60 : 2000)});
    return Contender{carrier.name, [&, own] { return hosts.run_trials(carrier, own); }};
  };
  const auto floor = [&] {
    Figures figures = measure_wake_up("wake_up");
    figures["rate_64"] = 1e6 * hosts.run_perftest("bw", 64, count(20'000), "message_rate");
    figures["round_trip_64_p50"] = 2e3 * hosts.run_perftest("lat", 64, count(5000), "latency");
    figures["bulk"] = hosts.run_perftest("bw", kBulkBytes, count(40), "bandwidth");  // In MiB/s.
    return figures;
  };
  Section plain{"One POSIX program, with TCP_NODELAY",
                {"rsockets", "tcp", "floor"},
                {{"rate_64", "64-byte messages, thousand/s", 1e-3},
                 {"round_trip_64_p50", "64-byte round trip, spinning, p50 us", 1e-3, 1},
                 {"round_trip_64_p99", "p99 us", 1e-3, 1},
                 {"waiting_round_trip_64_p50", "with calls that wait, p50 us", 1e-3, 1},
                 {"bulk", "1 MiB messages, MiB/s", 1, 1},
                 {"connections", "a new connection for each echo, a second"},
                 {"tail_10_p50", "last of 10 messages, p50 us", 1e-3},
                 {"tail_1000_p50", "last of 1,000 messages, p50 us", 1e-3},
                 {"wake_up", "one thread wake-up, p50 us", 1e-3}}};
  plain.rounds.take(
      plan.rounds,
      {program(weir), program(direct), program(rsockets), program(tcp), {"floor", floor}});

  // rsockets' preload cannot run Redis.
  Section redis{"redis-benchmark, GET",
                {"tcp"},
                {{"redis_1", "1 client, requests/s"}, {"redis_16", "16 clients, requests/s"}}};
  const auto server = [&](const Carrier& carrier) {
    return Contender{carrier.name,
                     [&] { return hosts.run_redis(plan.is_quick ? eager(carrier) : carrier); }};
  };
  redis.rounds.take(plan.rounds, {server(weir), server(direct), server(tcp)});

  Section shares{"The POSIX program's bytes that took the bypass, %", {}, {}, plain.rounds};
  for (const Trial& trial : trials)
    shares.rows.push_back({trial.name + "_share", trial.name, 100, 1});
  shares.rows.push_back({"connections_share", "connections", 100, 1});
  redis.rows.push_back({"redis_1_share", "1 client, % of bytes by the bypass", 100, 1});
  redis.rows.push_back({"redis_16_share", "16 clients, % of bytes by the bypass", 100, 1});
  return {label, {plain, shares, redis}};
}

}  // namespace weir::bench
