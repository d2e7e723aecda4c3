#pragma once

#include <cstdint>
#include <deque>

#include "backends/sim/simulation.h"
#include "core/socket/progress.h"
#include "props/peers/trial.h"
#include "weir/options.h"

namespace weir::props::peers {

// The simulated network of one trial.
class Arena {
 public:
  struct Host {
    sim::HostId id;
    Address address;
  };

  struct WeirHost : Host {
    WeirHost(sim::Simulation& simulation, const Host& host, sockets::Tuning tuning)
        : Host(host), progress(simulation.transport(id), simulation.runtime(id), tuning) {}

    sockets::Progress progress;
  };

  static constexpr std::size_t kFirstRingBytes = 32;  // Of a ring whose size is automatic.

  static std::size_t ring_bytes(std::size_t option) {
    return option == Options::kAutomatic ? kFirstRingBytes : option;
  }

  // Draws the adversity, the framing and where the credit counters start.
  explicit Arena(Trial& trial);
  ~Arena() { simulation_.unwind(); }

  Host add_foreign_host();
  WeirHost& add_weir_host(std::uint32_t max_queue_depth = sim::Device{}.max_queue_depth);

  // Small and odd sizes, for the most part.
  Options draw_options();

  // Runs every task to its end, and then requires that no hardware rule was broken and that the
  // Weir hosts, whose programs have closed everything, come to hold nothing.
  void run();

  [[nodiscard]] sim::Simulation& simulation() { return simulation_; }
  [[nodiscard]] Trial& trial() const { return trial_; }
  [[nodiscard]] bool is_iwarp() const { return is_iwarp_; }
  [[nodiscard]] bool is_adverse() const { return adversity_ != sim::Adversity{}; }
  [[nodiscard]] bool tears_writes() const { return adversity_.tear_placement != 0; }
  [[nodiscard]] std::uint16_t first_sequence() const { return first_sequence_; }

 private:
  Host add_host(sim::Device device);

  Trial& trial_;
  bool is_iwarp_;
  std::uint16_t first_sequence_;
  sim::Adversity adversity_;
  sim::Simulation simulation_;
  int hosts_ = 0;
  std::deque<WeirHost> weir_hosts_;
};

}  // namespace weir::props::peers
