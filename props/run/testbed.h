#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "backends/sim/simulation.h"
#include "core/socket/progress.h"
#include "props/checkers/monitor.h"
#include "props/run/run.h"
#include "weir/stack.h"

namespace weir::props {

// A simulated host that runs Weir on a watched transport.
struct Machine {
  Machine(sim::Simulation& simulation, sim::HostId id, Monitor::Host& view, Address address,
          sockets::Tuning tuning);

  [[nodiscard]] bool is_alive() const { return view.fate != Fate::kKilled && !view.has_exited; }

  sim::HostId id;
  Address address;
  Monitor::Host& view;
  transport::Runtime& runtime;
  std::unique_ptr<transport::Runtime> watched_runtime;
  std::unique_ptr<transport::Transport> transport;
  sockets::Progress progress;
  Stack stack;
};

// A simulation with every checker on. Call unwind() before destroying anything that its tasks use,
// and destroy its sockets before it.
class Testbed {
 public:
  Testbed(std::uint64_t seed, const sim::Adversity& adversity, std::uint16_t first_sequence = 0,
          bool slow_set_up = true, Narrator narrator = {});
  Testbed(const Testbed&) = delete;
  Testbed& operator=(const Testbed&) = delete;
  ~Testbed() { unwind(); }

  // They are named a, b and so on, and their addresses count up from 192.0.2.1.
  Machine& add_machine(const sim::Device& device = {}, Duration spin = {},
                       const sockets::BufferPolicy& buffers = {});

  void spawn(Machine& machine, std::string name, std::function<void()> body) {
    simulation_.spawn(machine.id, std::move(name), std::move(body));
  }

  // Runs until nothing is left to happen, if need be with the adversity stopped. Returns whether
  // that came about, and every invariant holds.
  bool run_to_rest();

  void kill(Machine& machine);

  // For a task of that machine: its program exits.
  void exit(Machine& machine);

  void unwind() { simulation_.unwind(); }

  [[nodiscard]] bool is_sound() { return !monitor_.findings().violation; }
  [[nodiscard]] Run result();

  [[nodiscard]] sim::Simulation& simulation() { return simulation_; }
  [[nodiscard]] Monitor& monitor() { return monitor_; }

 private:
  sim::Observer make_observer();

  Narrator narrator_;
  std::uint16_t first_sequence_;
  Monitor monitor_;
  sim::Simulation simulation_;
  std::deque<Machine> machines_;
};

}  // namespace weir::props
