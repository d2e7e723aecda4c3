#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "sim/environment.h"

namespace sc_core {
class sc_simcontext;
}  // namespace sc_core

namespace weir::sim {

// A SystemC kernel for one run. A reused kernel would not repeat itself: the order of processes
// that wake together depends on what earlier runs left in its heap. Modules are made after this and
// before the first run(), and destroyed before it is.
class Kernel {
 public:
  enum class End : std::uint8_t { kStopped, kNothingLeft, kTimeUp };

  // SystemC has one current kernel, so this throws std::logic_error while another exists.
  explicit Kernel(Environment& environment);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  End run(Picoseconds until);
  void stop();  // From a process: run() returns before time advances.

  [[nodiscard]] bool has_started() const { return started_; }

 private:
  Environment& environment_;
  std::unique_ptr<sc_core::sc_simcontext> context_;
  bool started_ = false;
  bool stopped_ = false;
};

// A process for code that does not include SystemC. `step` is as Stage::step().
class Alarm {
 public:
  Alarm(const char* name, Environment& environment, std::function<Picoseconds()> step);
  ~Alarm();

  void wake_at(Picoseconds time);

 private:
  class Process;
  std::unique_ptr<Process> process_;
};

}  // namespace weir::sim
