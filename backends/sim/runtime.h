#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "backends/sim/scheduler.h"
#include "core/transport/runtime.h"
#include "sim/rate.h"

namespace weir::sim {

// One host's threads and clock, in simulated time.
class Runtime final : public transport::Runtime {
 public:
  Runtime(Environment& environment, Scheduler& scheduler, HostId host)
      : environment_(environment),
        scheduler_(scheduler),
        host_(host),
        copy_rate_(std::uint64_t{8} * environment.profile().cpu.copy_megabytes) {}

  transport::Time now() override { return to_time(environment_.now()); }
  std::unique_ptr<transport::Mutex> make_mutex() override;
  std::unique_ptr<transport::Condition> make_condition() override;
  std::unique_ptr<transport::Task> spawn(const char* name, std::function<void()> body) override;
  void watch(transport::Mutex& mutex, std::uint64_t connection, const Look& look) override;
  void pause() override;
  void charge(std::size_t copied_bytes) override;

  [[nodiscard]] Picoseconds task_time() const { return scheduler_.task_time(); }

  // Something that a spinning task may be looking for has changed.
  void end_pauses() { scheduler_.notify_all(pausing_, 0); }

 private:
  class Mutex;
  class Condition;
  class Task;

  Environment& environment_;
  Scheduler& scheduler_;
  HostId host_;
  Rate copy_rate_;
  WaitList pausing_;
};

}  // namespace weir::sim
