// `weir cat` and `weir bench`, which connect to a peer.
#include "core/settings/settings.h"
#include "tools/cli/cat.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/options.h"
#include "tools/cli/records.h"
#include "tools/cli/reports.h"
#include "weir/verbs.h"

namespace weir::cli {
namespace {

constexpr const char* kCatExamples = R"(  weir cat --listen 0.0.0.0:7471 </dev/null >received.tar
  tar c folder | weir cat 192.0.2.1:7471
  weir cat '[2001:db8::1]:7471' --rcvbuf 1M <request >reply
  weir cat 127.0.0.1:7471 <file        Loopback goes through shared memory, and needs no device

An RDMA peer may use Weir or rsockets. It ends when both its input and the peer's stream have ended,
with status 0 only if nothing was lost.)";

constexpr const char* kBenchExamples = R"(  weir bench --backend sim
  weir bench --backend verbs                          Both ends on this host, on loopback if it has no device
  weir bench --backend verbs --listen 0.0.0.0:7471    On one host, and on another:
  weir bench --backend verbs 192.0.2.1:7471 --test latency --size 64,4k

The method, and the default sizes and counts, are those of librdmacm's rstream.)";

struct Bench {
  bool simulated = false;
  BenchPlan plan;
  PairSettings settings;  // On verbs, only its sizes count.
  std::optional<Address> address;
  bool listen = false;
};

void add_plan(Command command, BenchPlan& plan) {
  const auto store_kind = [&](const std::string& text) {
    const bool latency = choose(text, {"latency", "bandwidth"}) == "latency";
    plan.kind = latency ? bench::Kind::kLatency : bench::Kind::kBandwidth;
  };
  const auto store_size = [&](const std::string& text) {
    plan.message_sizes.push_back(
        static_cast<std::uint32_t>(units::parse_size(text, 1, bench::Test::kMaxMessageBytes)));
  };
  for (Argument argument : {
           command.option("--test", "latency|bandwidth", store_kind, "Run only these tests"),
           command.option("--size", "SIZE,...", store_size, "Message sizes (default 64,4k,64k,1M)")
               .list(),
           add_count<decltype(plan.count), std::uint32_t>(
               command, "--count", plan.count, {1, bench::Test::kMaxCount},
               "Messages each way in each test (default: by size)"),
           command.flag("--blocking", plan.blocking, "Wait in each call, where the default spins"),
       }) {
    argument.group("Tests, chosen at the connecting end");
  }
}

void check(const Bench& bench) {
  if (bench.simulated && bench.address) {
    throw UsageError("the simulator makes both hosts; drop the address, or use --backend verbs");
  }
  if (bench.simulated && bench.listen) {
    throw UsageError("the simulator makes both hosts; drop --listen, or use --backend verbs");
  }
  if (bench.listen && !bench.address) {
    throw UsageError("--listen requires ADDRESS:PORT; give one such as 0.0.0.0:7471");
  }
  if (bench.listen && bench.plan != BenchPlan{}) {
    throw UsageError("the connecting end chooses the tests; give their flags there");
  }
}

void refuse_on_verbs(const Bench& bench, bool was_given, const std::string& option) {
  if (bench.simulated || !was_given) return;
  throw UsageError(option + " is for the simulator; drop " + option + ", or use --backend sim");
}

void run(const Bench& bench, bool json) {
  const Options& sizes = bench.settings.sizes;
  if (bench.simulated) {
    print(render(bench_simulated(bench.plan, bench.settings), json));
  } else if (!bench.address) {
    print(render(bench_this_host(bench.plan, verbs_stack(), sizes), json));
  } else if (bench.listen) {
    bench_serve(verbs_stack(), {.address = *bench.address, .listen = true, .sizes = sizes});
  } else {
    const Endpoint server{.address = *bench.address, .listen = false, .sizes = sizes};
    print(render(bench_peer(bench.plan, verbs_stack(), server), json));
  }
}

}  // namespace

void add_cat(Command weir) {
  const Command command = weir.subcommand(
      "cat", "Join standard input and output to a peer, over RDMA or shared memory");
  command.examples(kCatExamples);
  auto& endpoint = command.make<Endpoint>();
  auto& address = command.make<std::optional<Address>>();
  add_address(command, address).required();
  command.flag("-l,--listen", endpoint.listen,
               "Accept one connection there; port 0 picks a free one and prints it");
  add_socket_sizes(command, endpoint.sizes);
  auto& chosen = command.make<settings::Settings>();
  for (const settings::Variable& variable : settings::fabric_variables()) {
    const auto store = [&](const std::string& text) { variable.apply(units::trim(text), chosen); };
    add_setting(command, variable, store).group("Fabric");
  }
  command.action([&] {
    endpoint.fabric = chosen.fabric;
    endpoint.address = address.value();
    cat(verbs_stack(), endpoint);
    return 0;
  });
}

void add_bench(Command weir) {
  const Command command = weir.subcommand("bench", "Measure latency, message rate and throughput");
  command.examples(kBenchExamples);
  auto& bench = command.make<Bench>();
  const auto store_backend = [&](const std::string& text) {
    bench.simulated = choose(text, {"sim", "verbs"}) == "sim";
  };
  command
      .option("--backend", "sim|verbs", store_backend,
              "The modeled adapter, or this host's adapters and shared memory")
      .required();
  add_address(command, bench.address);
  command.flag("-l,--listen", bench.listen, "Answer one client there");
  const Argument seed = add_seed(command, bench.settings.seed);
  const Argument profile = add_profile_option(command, bench.settings.profile);
  command.offer_json();
  const TraceOption& trace = TraceOption::add_to(command);
  add_plan(command, bench.plan);
  add_socket_sizes(command, bench.settings.sizes);
  command.action([command, seed, profile, &bench, &trace] {
    check(bench);
    refuse_on_verbs(bench, seed.was_given(), "--seed");
    refuse_on_verbs(bench, profile.was_given(), "--profile");
    refuse_on_verbs(bench, trace.was_given(), "--trace");
    return trace.around([&] {
      run(bench, command.wants_json());
      return 0;
    });
  });
}

}  // namespace weir::cli
