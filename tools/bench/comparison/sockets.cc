// Unmodified programs on a verbs device: under each preload, on TCP, and beside perftest.
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "tools/bench/comparison/command.h"
#include "tools/bench/comparison/places.h"

namespace weir::comparison {
namespace {

using Kind = Trial::Kind;

constexpr std::uint32_t kBulkBytes = 1 << 20;

// How a program is started so that its sockets go one way.
struct Carrier {
  std::string name;
  std::string prefix;
  bool is_rdma;
};

class Hosts {
 public:
  explicit Hosts(const Plan& plan) : plan_(plan) {}

  Figures run_trials(const Carrier& carrier, const std::vector<Trial>& trials) {
    std::string arguments = fmt::format(" {} {}", plan_.address, ++port_);
    for (const Trial& trial : trials) arguments += " " + quoted(trial.text());
    const std::string program = carrier.prefix + quoted(plan_.programs + "/posix");
    Command follower(on_server(program + " follow" + arguments));
    follower.await_output();
    const std::string printed = run_client(carrier, program + " lead" + arguments);
    follower.finish();
    return parse_figures(printed);
  }

  // `output` is what perftest is to print: latency, bandwidth or message_rate. Its ends meet by
  // TCP, since with --rdma_cm the client can connect a second time before the server listens again.
  double run_perftest(const char* test, std::uint32_t bytes, std::uint32_t count,
                      const char* output) {
    const std::string command =
        fmt::format("ib_write_{} --CPU-freq --size {} --iters {} --port {} --output {}", test,
                    bytes, std::max(count, 5U), ++port_, output);
    Command server(on_server(command + " 2>&1"));
    output_of(on_server(
        fmt::format("sh -c 'until ss -Hltn sport = :{} | grep -q .; do sleep 0.1; done'", port_)));
    const std::string printed = output_of(kPatience + command + " " + plan_.address);
    server.finish();
    return std::stod(printed);
  }

  Figures run_redis(const Carrier& carrier) {
    const std::string where = fmt::format(" -h {} -p {} ", plan_.address, ++port_);
    Command server(on_server(fmt::format(
        "{}redis-server --bind {} --port {} --save '' --protected-mode no --loglevel warning",
        carrier.prefix, plan_.address, port_)));
    const std::string ask = "redis-cli" + where;
    output_of(kPatience + ("sh -c " + quoted("until " + ask + "ping 2>&1; do sleep 0.1; done")));

    Figures figures;
    for (const int clients : {1, 16}) {
      // Its second line is "GET","REQUESTS A SECOND", and more.
      const std::string printed =
          run_client(carrier, fmt::format("{}redis-benchmark{}--csv -t get -c {} -n {}",
                                          carrier.prefix, where, clients, plan_.count(3000)));
      const std::string_view before = R"("GET",")";
      figures[fmt::format("redis_{}", clients)] =
          std::stod(printed.substr(printed.find(before) + before.size()));
    }
    output_of(ask + "shutdown nosave");
    server.finish();
    return figures;
  }

 private:
  static constexpr const char* kPatience = "timeout 300 ";

  [[nodiscard]] std::string on_server(const std::string& command) const {
    if (plan_.remote.empty()) return kPatience + command;
    return plan_.remote + " " + quoted(kPatience + command);
  }

  // A preload that fell back to TCP would give figures all the same.
  [[nodiscard]] std::string run_client(const Carrier& carrier, const std::string& command) const {
    const auto tcp_sockets = [this] {
      return std::ranges::count(
          output_of(fmt::format("ss -Htn state connected 'sport = :{0} or dport = :{0}'", port_)),
          '\n');
    };
    const auto before = tcp_sockets();
    std::string printed = output_of(kPatience + command);
    if (carrier.is_rdma && tcp_sockets() > before) {
      throw std::runtime_error(carrier.name + " went by TCP; run 'weir doctor' on both hosts");
    }
    return printed;
  }

  const Plan& plan_;
  int port_ = 17'000;
};

}  // namespace

Report compare_sockets(const Plan& plan, const std::string& label) {
  const Carrier weir{kWeir, "env WEIR_REQUIRE_RDMA=1 LD_PRELOAD=" + quoted(plan.weir_preload) + " ",
                     true};
  const Carrier rsockets{"rsockets", "env LD_PRELOAD=" + quoted(plan.rsockets_preload) + " ", true};
  const Carrier tcp{"tcp", "", false};

  // An emulated device is a hundred times slower than a real one.
  const bool is_one_host = plan.remote.empty();
  const auto count = [&](std::uint32_t few) { return plan.count(is_one_host ? few : 100 * few); };
  std::vector<Trial> trials{{"rate_64", Kind::kStream, 64, 64, count(1000), true},
                            {"round_trip_64", Kind::kRoundTrip, 64, 1, count(5000)},
                            {"waiting_round_trip_64", Kind::kRoundTrip, 64, 1, count(2000), true},
                            {"bulk", Kind::kStream, kBulkBytes, 1, count(40), true},
                            {"connections", Kind::kConnect, 4, 1, plan.count(60)}};
  if (is_one_host) {  // These need one clock.
    trials.push_back({"tail_10", Kind::kTail, 64, 10, plan.count(30)});
    trials.push_back({"tail_1000", Kind::kTail, 64, 1000, plan.count(15)});
  }

  Hosts hosts(plan);
  const auto program = [&](const Carrier& carrier) {
    return Contender{carrier.name, [&] { return hosts.run_trials(carrier, trials); }};
  };
  const auto floor = [&] {
    Figures figures = measure_wake_up("wake_up");
    figures["rate_64"] = 1e6 * hosts.run_perftest("bw", 64, count(20'000), "message_rate");
    figures["round_trip_64_p50"] = 2e3 * hosts.run_perftest("lat", 64, count(5000), "latency");
    figures["bulk"] = hosts.run_perftest("bw", kBulkBytes, count(40), "bandwidth");  // In MiB/s.
    return figures;
  };
  Section plain("One POSIX program, with TCP_NODELAY", {"rsockets", "floor"},
                {{"rate_64", "64-byte messages, thousand/s", 1e-3},
                 {"round_trip_64_p50", "64-byte round trip, spinning, p50 us", 1e-3, 1},
                 {"round_trip_64_p99", "p99 us", 1e-3, 1},
                 {"waiting_round_trip_64_p50", "with calls that wait, p50 us", 1e-3, 1},
                 {"bulk", "1 MiB messages, MiB/s", 1, 1},
                 {"connections", "connections/s"},
                 {"tail_10_p50", "last of 10 messages, p50 us", 1e-3},
                 {"tail_1000_p50", "last of 1,000 messages, p50 us", 1e-3},
                 {"wake_up", "one thread wake-up, p50 us", 1e-3}});
  plain.measure(plan.rounds, {program(weir), program(rsockets), program(tcp), {"floor", floor}});

  // rsockets' preload cannot run Redis.
  Section redis("redis-benchmark, GET", {"tcp"},
                {{"redis_1", "1 client, requests/s"}, {"redis_16", "16 clients, requests/s"}});
  redis.measure(plan.rounds, {{weir.name, [&] { return hosts.run_redis(weir); }},
                              {tcp.name, [&] { return hosts.run_redis(tcp); }}});
  return {label, {plain, redis}};
}

}  // namespace weir::comparison
