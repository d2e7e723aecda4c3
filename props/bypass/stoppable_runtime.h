#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "backends/sim/simulation.h"
#include "core/transport/runtime.h"

namespace weir::props {

// A simulated process that can be stopped. Its tasks halt as they wake, or at halt_if_stopped().
class StoppableRuntime final : public transport::Runtime {
 public:
  StoppableRuntime(sim::Simulation& simulation, sim::HostId host)
      : simulation_(simulation), inner_(simulation.runtime(host)) {}

  void stop_until(transport::Time time) { stopped_until_ = std::max(stopped_until_, time); }
  void halt_if_stopped() {
    while (now() < stopped_until_) simulation_.sleep_for(stopped_until_ - now());
  }

  Result<std::unique_ptr<transport::Selector>> make_selector() override {
    return {std::make_unique<Selector>(*this, inner_.make_selector().value())};
  }

  transport::Time now() override { return inner_.now(); }
  std::unique_ptr<transport::Mutex> make_mutex() override { return inner_.make_mutex(); }
  std::unique_ptr<transport::Condition> make_condition() override {
    return inner_.make_condition();
  }
  std::unique_ptr<transport::Memory> allocate(std::size_t bytes) override {
    return inner_.allocate(bytes);
  }
  std::size_t memory_limit() override { return inner_.memory_limit(); }
  std::unique_ptr<transport::Task> spawn(const char* name, std::function<void()> body) override {
    return inner_.spawn(name, std::move(body));
  }
  void pause() override { inner_.pause(); }
  void charge(std::size_t copied_bytes) override { inner_.charge(copied_bytes); }

 private:
  class Selector final : public transport::Selector {
   public:
    Selector(StoppableRuntime& runtime, std::unique_ptr<transport::Selector> inner)
        : runtime_(runtime), inner_(std::move(inner)) {}

    void wait(std::vector<transport::Channel>& channels, transport::Time deadline) override {
      inner_->wait(channels, deadline);
      runtime_.halt_if_stopped();
    }
    void interrupt() override { inner_->interrupt(); }

   private:
    StoppableRuntime& runtime_;
    const std::unique_ptr<transport::Selector> inner_;
  };

  sim::Simulation& simulation_;
  transport::Runtime& inner_;
  transport::Time stopped_until_{};
};

}  // namespace weir::props
