#include "tools/bench/scale/crowd.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <deque>
#include <fstream>
#include <stdexcept>

#include "backends/sim/cluster.h"
#include "tools/bench/harness/two_ends.h"
#include "tools/bench/harness/weir_end.h"

namespace weir::bench {
namespace {

constexpr double kTolerance = 1.2;
constexpr std::size_t kRoundTrips = 2000;
constexpr std::size_t kSleeps = 21;
constexpr Duration kLongerThanASpin = std::chrono::milliseconds(1);

Duration cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

std::size_t resident_bytes() {
  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<std::size_t>(getpagesize());
}

// Follows the client step by step, so it always knows which connection speaks next.
void serve(Listener& listener, const Bursts& bursts, std::span<const std::size_t> counts) {
  std::deque<Socket> sockets;
  Party party(bursts);
  const auto echo = [&](Socket& socket) {
    WeirEnd<Socket&> end(socket, /*waits=*/true);
    party.receive_burst(end);
    party.send_burst(end);
  };
  for (const std::size_t count : counts) {
    while (sockets.size() < count) echo(sockets.emplace_back(listener.accept().value()));
    for (std::size_t i = 0; i < kSleeps + kRoundTrips; ++i) echo(sockets.front());
  }
  for (Socket& socket : sockets) echo(socket);
}

class Client {
 public:
  Client(Stack& stack, const Address& server, const Bursts& bursts)
      : stack_(stack), server_(server), party_(bursts) {}

  Census grow_to(std::size_t count) {
    const Duration start = stack_.now();
    const Duration start_cpu = cpu_time();
    while (sockets_.size() < count)
      exchange(sockets_.emplace_back(stack_.connect(server_).value()));
    census_.connections = count;
    census_.set_up += stack_.now() - start;
    census_.set_up_cpu += cpu_time() - start_cpu;

    census_.round_trip_from_sleep = median_round_trip(kSleeps, kLongerThanASpin);
    const Duration busy_cpu = cpu_time();
    census_.round_trip = median_round_trip(kRoundTrips, {});
    census_.round_trip_cpu = (cpu_time() - busy_cpu) / kRoundTrips;
    return census_;
  }

  void use_every_connection() {
    for (Socket& socket : sockets_) exchange(socket);
  }

 private:
  void exchange(Socket& socket) {
    WeirEnd<Socket&> end(socket, /*waits=*/true);
    party_.send_burst(end);
    party_.receive_burst(end);
  }

  Duration median_round_trip(std::size_t count, Duration rest) {
    std::vector<Duration> times(count);
    for (Duration& time : times) {
      if (rest != Duration::zero()) stack_.sleep_for(rest);
      const Duration start = stack_.now();
      exchange(sockets_.front());
      time = stack_.now() - start;
    }
    return Times(std::move(times)).percentile(50);
  }

  Stack& stack_;
  Address server_;
  std::deque<Socket> sockets_;
  Party party_;
  Census census_;
};

double figure(std::size_t bytes) { return static_cast<double>(bytes); }
double figure(Duration time) { return static_cast<double>(time.count()); }

}  // namespace

std::vector<Census> gather_crowd(std::span<const std::size_t> counts) {
  const Address address = Address::parse("192.0.2.1:7471").value();
  std::vector<Census> censuses;
  sim::Cluster cluster({});
  sim::Simulation& simulation = cluster.simulation();
  const sim::HostId server = cluster.add_host("192.0.2.1");
  const sim::HostId client = cluster.add_host("192.0.2.2");
  const Bursts bursts(
      {.name = {}, .bytes = 64});  // First, as the pattern's memory is no connection's.
  const std::size_t resident_at_first = resident_bytes();

  const auto drive = [&](Stack& stack) {
    Client crowd(stack, address, bursts);
    for (const std::size_t count : counts) {
      Census& census = censuses.emplace_back(crowd.grow_to(count));
      census.registered_bytes =
          simulation.resources(server).locked_bytes + simulation.resources(client).locked_bytes;
      census.resident_bytes = std::max(resident_bytes(), resident_at_first) - resident_at_first;
    }
    crowd.use_every_connection();
  };
  cluster.spawn(server, "server", [&](Stack& stack) {
    Listener listener = stack.listen(address).value();
    cluster.spawn(client, "client", drive);
    serve(listener, bursts, counts);
  });

  const sim::Outcome outcome = simulation.run();
  if (!outcome.finished()) throw std::runtime_error(outcome.report);
  if (!simulation.violations().empty()) throw std::runtime_error(simulation.violations().front());
  return censuses;
}

std::vector<std::string> shortfalls(std::span<const Census> censuses) {
  std::vector<std::string> lines;
  for (std::size_t at = 1; at < censuses.size(); ++at) {
    const Census& now = censuses[at];
    const auto judge = [&](const char* what, double ratio) {
      if (ratio <= kTolerance) return;
      lines.push_back(fmt::format("at {} connections, {} is {:.2f} times what it was",
                                  now.connections, what, ratio));
    };
    const auto against_first = [&](auto field) {
      return figure(now.*field) / figure(censuses[0].*field);
    };
    judge("the round trip", against_first(&Census::round_trip));
    judge("the round trip from sleep", against_first(&Census::round_trip_from_sleep));
    if (at == 1) continue;

    // Counted from the first census, which takes the fixed costs with it.
    const auto each = [&](const Census& census, auto field) {
      return (figure(census.*field) - figure(censuses[0].*field)) /
             figure(census.connections - censuses[0].connections);
    };
    const auto growth = [&](auto field) { return each(now, field) / each(censuses[1], field); };
    judge("set-up time for each", growth(&Census::set_up));
    judge("registered memory for each", growth(&Census::registered_bytes));
    judge("resident memory for each", growth(&Census::resident_bytes));
  }
  return lines;
}

}  // namespace weir::bench
