#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/sim/simulation.h"
#include "core/socket/progress.h"
#include "weir/stack.h"

namespace weir::sim {

struct HostSettings {
  Device device{};
  sockets::Tuning tuning{};
};

// A Simulation whose hosts run programs on the socket API.
class Cluster {
 public:
  explicit Cluster(Settings settings);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();  // Calls shut_down().

  // For run(), faults and figures, and for hosts that use their Transport directly.
  [[nodiscard]] Simulation& simulation() { return simulation_; }

  HostId add_host(std::string_view address, const HostSettings& settings = {});

  // Starts a task of the host's program. When its last task returns, the program exits with
  // Progress::finish(). After that, or after Simulation::kill(), a task starts a new program.
  void spawn(HostId host, std::string name, std::function<void(Stack&)> body);

  // Unwinds every task and destroys every program, after which no host should hold a resource.
  // Until then a Socket may outlive its task.
  void shut_down();

 private:
  struct Program;
  struct Machine;

  Simulation simulation_;
  std::vector<std::unique_ptr<Machine>> machines_;  // By HostId.
};

}  // namespace weir::sim
