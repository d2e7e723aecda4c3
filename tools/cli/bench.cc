#include "tools/cli/bench.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <future>
#include <memory>
#include <stdexcept>

#include "core/settings/units.h"
#include "core/transport/loopback.h"
#include "tools/cli/progress_bar.h"

namespace weir::cli {
namespace {

using units::format_size;

using bench::Kind;

std::vector<bench::Test> tests_of(const BenchPlan& plan) {
  std::vector<std::uint32_t> sizes = plan.message_sizes;
  if (sizes.empty()) sizes = {64, 4 << 10, 64 << 10, 1 << 20};
  std::vector<bench::Test> tests;
  for (const Kind kind : {Kind::kLatency, Kind::kBandwidth}) {
    if (plan.kind.value_or(kind) != kind) continue;
    for (const std::uint32_t size : sizes) {
      const std::uint32_t count = plan.count.value_or(bench::rstream_count(size));
      tests.push_back(
          {.kind = kind, .message_bytes = size, .count = count, .blocking = plan.blocking});
    }
  }
  return tests;
}

std::vector<bench::Measurement> run(const BenchPlan& plan, Stack& stack, Socket& socket) {
  const std::vector<bench::Test> tests = tests_of(plan);
  std::vector<bench::Measurement> measurements;
  ProgressBar bar;
  for (const bench::Test& test : tests) {
    bar.draw(static_cast<double>(measurements.size()) / static_cast<double>(tests.size()),
             fmt::format("{} at {}", bench::name_of(test.kind), format_size(test.message_bytes)));
    measurements.push_back(bench::measure(stack, socket, test));
  }
  return measurements;
}

std::vector<Address> addresses_of_this_host() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Address> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if ((entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    // The family decides how much of the address is read.
    if (const auto address = Address::from_sockaddr(entry->ifa_addr, sizeof(sockaddr_in6))) {
      addresses.push_back(*address);
    }
  }
  return addresses;
}

Listener listen_on_this_host(Stack& stack, const Options& sizes) {
  if (!has_device(stack)) return stack.listen(Address::parse("127.0.0.1:0").value(), sizes).value();
  // The wildcard fails only for a cause that no address would cure, such as a lack of permission.
  stack.listen(Address(), sizes).value();
  for (const Address& address : addresses_of_this_host()) {
    if (Result<Listener> listener = stack.listen(address, sizes)) return std::move(*listener);
  }
  throw std::runtime_error(
      "no interface in 'rdma link' is up with an IP address; give one an address, or name the "
      "ADDRESS:PORT of a 'weir bench --listen'");
}

}  // namespace

BenchReport bench_simulated(const BenchPlan& plan, const PairSettings& settings) {
  BenchReport report{
      .backend = "sim",
      .setting = fmt::format("two simulated hosts, in simulated time, seed {}", settings.seed),
      .measurements = {}};
  const auto client = [&](Stack& stack, Socket& socket) {
    report.measurements = run(plan, stack, socket);
  };
  run_pair(settings, client, [](Stack&, Socket& socket) { bench::serve(socket); });
  return report;
}

BenchReport bench_peer(const BenchPlan& plan, Stack& stack, const Endpoint& server) {
  Socket socket = establish(stack, server);
  const char* const medium =
      transport::is_loopback(socket.peer_address()) ? ", through shared memory" : "";
  return {.backend = "verbs",
          .setting = "this process and the one at " + server.address.to_string() + medium,
          .measurements = run(plan, stack, socket)};
}

void bench_serve(Stack& stack, const Endpoint& local) {
  Socket socket = establish(stack, local);
  bench::serve(socket);
}

BenchReport bench_this_host(const BenchPlan& plan, Stack& stack, const Options& sizes) {
  Listener listener = listen_on_this_host(stack, sizes);
  const Address address = listener.local_address();

  // Each end owns its socket, so one that fails ends the other: the client's closes before this
  // future's destructor waits.
  std::future<void> server;
  Socket socket = establish(stack, {.address = address, .listen = false, .sizes = sizes});
  server = std::async(std::launch::async, [accepted = listener.accept().value()]() mutable {
    Socket owned = std::move(accepted);
    bench::serve(owned);
  });
  const char* const medium = transport::is_loopback(address) ? "shared memory at " : "";
  return {.backend = "verbs",
          .setting =
              fmt::format("two threads of this process, through {}{}", medium, address.to_string()),
          .measurements = run(plan, stack, socket)};
}

}  // namespace weir::cli
