#include "tools/cli/simulated_pair.h"

#include <stdexcept>

#include "backends/sim/cluster.h"

namespace weir::cli {
namespace {

// An endless pipe is fair input, so only the range of the model's clock limits a run.
constexpr std::chrono::days kTimeLimit{100};

}  // namespace

sim::Counters run_pair(const PairSettings& settings, const Role& client, const Role& server) {
  const Address address = Address::parse("192.0.2.1:7471").value();
  sim::Cluster cluster({
      .seed = settings.seed,
      .adversity = settings.faults ? sim::Adversity::draw(settings.seed) : sim::Adversity{},
      .profile = settings.profile,
  });
  const sim::HostId server_host = cluster.add_host("192.0.2.1");
  const sim::HostId client_host = cluster.add_host("192.0.2.2");

  cluster.spawn(server_host, "server", [&](Stack& server_stack) {
    Listener listener = server_stack.listen(address, settings.sizes).value();
    cluster.spawn(client_host, "client", [&](Stack& client_stack) {
      Socket socket = client_stack.connect(address, settings.sizes).value();
      client(client_stack, socket);
    });
    Socket socket = listener.accept().value();
    server(server_stack, socket);
  });

  sim::Simulation& simulation = cluster.simulation();
  const sim::Outcome outcome = simulation.run(kTimeLimit);
  if (!outcome.finished()) throw std::logic_error(outcome.report);
  if (!simulation.violations().empty()) throw std::logic_error(simulation.violations().front());
  return simulation.counters();
}

}  // namespace weir::cli
