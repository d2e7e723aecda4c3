#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "backends/sim/event_channel.h"
#include "backends/sim/scheduler.h"
#include "core/transport/runtime.h"
#include "sim/rate.h"

namespace weir::sim {

// One host's threads, memory and clock, in simulated time.
class Runtime final : public transport::Runtime {
 public:
  Runtime(Environment& environment, Scheduler& scheduler, const EventChannels& channels,
          HostId host, std::size_t memory_limit)
      : environment_(environment),
        scheduler_(scheduler),
        channels_(channels),
        host_(host),
        memory_limit_(memory_limit),
        copy_rate_(std::uint64_t{8} * environment.profile().cpu.copy_megabytes) {}

  transport::Time now() override { return to_time(environment_.now()); }
  std::unique_ptr<transport::Mutex> make_mutex() override;
  std::unique_ptr<transport::Condition> make_condition() override;
  Result<std::unique_ptr<transport::Selector>> make_selector() override {
    return EventChannel::make_selector(environment_, scheduler_, channels_);
  }
  std::unique_ptr<transport::Memory> allocate(std::size_t bytes) override;
  [[nodiscard]] std::size_t memory_limit() override { return memory_limit_; }
  std::unique_ptr<transport::Task> spawn(const char* name, std::function<void()> body) override;
  void watch(transport::Mutex& mutex, std::uint64_t connection, const Look& look) override;
  void pause() override;
  void charge(std::size_t copied_bytes) override;

  [[nodiscard]] Picoseconds task_time() const { return scheduler_.task_time(); }
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_; }

  // Something that a spinning task may be looking for has changed.
  void end_pauses() { scheduler_.notify_all(pausing_, 0); }

 private:
  class Mutex;
  class Condition;
  class Memory;
  class Task;

  Environment& environment_;
  Scheduler& scheduler_;
  const EventChannels& channels_;
  HostId host_;
  std::size_t memory_limit_;
  std::size_t memory_bytes_ = 0;  // At most memory_limit_.
  Rate copy_rate_;
  WaitList pausing_;
};

}  // namespace weir::sim
