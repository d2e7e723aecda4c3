#pragma once

#include <chrono>

#include "core/transport/runtime.h"
#include "weir/options.h"

namespace weir::posix {

// How often a wait over mixed descriptors asks the kernel, when it has events of Weir's to report
// or is still spinning. It asks every time until many waits in a row have found events of Weir's
// alone, and from then on at intervals. A wait that would sleep, or report nothing, always asks.
class KernelPace {
 public:
  static constexpr int kQuietLooks = 16;
  static constexpr Duration kInterval = std::chrono::microseconds(100);

  [[nodiscard]] bool is_due(transport::Time now) const {
    return quiet_looks_ < kQuietLooks || now - last_look_ >= kInterval;
  }

  // After a look that found none of the kernel's events. `weir_had_events` is of the same round.
  void note_quiet_look(transport::Time now, bool weir_had_events) {
    last_look_ = now;
    if (weir_had_events && quiet_looks_ < kQuietLooks) ++quiet_looks_;
  }

  // The kernel had an event, or the thread slept.
  void start_over() { quiet_looks_ = 0; }

 private:
  transport::Time last_look_{};
  int quiet_looks_ = 0;
};

}  // namespace weir::posix
