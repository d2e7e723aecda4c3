#pragma once

#include <chrono>

namespace weir::stand_in {

// How long the device takes. At first it takes no time, and reads no clock.
struct Timing {
  std::chrono::nanoseconds post{};        // Spent in each ibv_post_send.
  std::chrono::nanoseconds completion{};  // From a request's post until either end can poll it.
};

inline constexpr Timing kAdapterTiming{std::chrono::nanoseconds(100), std::chrono::microseconds(1)};

inline Timing timing;

// Before anything is posted.
inline void set_timing(Timing wanted) { timing = wanted; }

using Clock = std::chrono::steady_clock;

// It stands still while the device takes no time.
inline Clock::time_point device_time() {
  return timing.completion.count() == 0 ? Clock::time_point{} : Clock::now();
}

inline void spin_until(Clock::time_point time) {
  while (device_time() < time) {
  }
}

}  // namespace weir::stand_in
