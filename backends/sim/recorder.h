#pragma once

#include <string_view>

#include "sim/trace.h"

namespace weir::sim {

// Hears all that a trace holds, from one Simulation after another. `now` is the time of the report.
// No call may throw, or change the run.
class Recorder {
 public:
  virtual ~Recorder() = default;

  virtual void begin_run() = 0;  // Time and the numbers of hosts start again from zero.
  virtual void add_host(std::string_view address) = 0;

  virtual void on_span(Picoseconds now, const Span& span) = 0;
  virtual void on_level(Picoseconds now, const Level& level) = 0;
  virtual void on_event(Picoseconds now, HostId host, std::string_view text) = 0;
};

}  // namespace weir::sim
