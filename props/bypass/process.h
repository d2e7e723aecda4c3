#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/sim/simulation.h"
#include "core/bypass/rdma_finder.h"
#include "props/bypass/alarm.h"
#include "props/bypass/stoppable_runtime.h"
#include "props/scenario/dice.h"

namespace weir::props {

class BypassSocket;

// A simulated host's one program, and the task that opens, tends and closes its bypasses.
class BypassProcess {
 public:
  BypassProcess(sim::Simulation& simulation, std::string name, const std::string& ip,
                const sim::Device& device, std::uint64_t key);

  void add(BypassSocket& socket) { sockets_.push_back(&socket); }
  void start();

  // It is made when it is first needed, and destroyed when it is idle.
  bypass::Finder& finder();

  // For a task. What a killed process held goes back to its kernel.
  void release_everything();

  sim::Simulation& simulation;
  const std::string name;
  const sim::HostId id;
  const Address address;
  StoppableRuntime runtime;
  const std::shared_ptr<Alarm> alarm;
  bool is_killed = false;

 private:
  void tend();

  const std::uint64_t key_;
  Dice dice_;
  std::vector<BypassSocket*> sockets_;
  bypass::SilentHosts silent_hosts_;
  std::optional<bypass::RdmaFinder> finder_;
};

}  // namespace weir::props
