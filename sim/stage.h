#pragma once

#include <systemc>

#include "sim/environment.h"

namespace weir::sim {

// A module with one process, which runs only when it has work that is due: an idle cycle is free.
class Stage : public sc_core::sc_module {
 public:
  // Makes sure that step() runs no later than then.
  void wake_at(Picoseconds time) {
    if (time < soon_at_ && time < late_at_) schedule(time);
  }

 protected:
  Stage(const sc_core::sc_module_name& name, Environment& environment);

  // Does what is due, which may be nothing, and returns when more will be, or kNoTime.
  virtual Picoseconds step() = 0;

  [[nodiscard]] Picoseconds now() const { return environment_.now(); }

  Environment& environment_;

 private:
  SC_HAS_PROCESS(Stage);

  void activate();
  bool is_first(Picoseconds time);
  void schedule(Picoseconds time);

  // An overridden notification stays in the kernel's heap until its time. With one event, each
  // piece of near work would leave there a copy of the distant time-out that it overrode.
  sc_core::sc_event soon_{"soon"};
  sc_core::sc_event late_{"late"};
  Picoseconds soon_at_ = kNoTime;
  Picoseconds late_at_ = kNoTime;
};

}  // namespace weir::sim
