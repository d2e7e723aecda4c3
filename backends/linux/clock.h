#pragma once

#include <chrono>
#include <ctime>

#include "core/transport/runtime.h"

namespace weir::os {

// CLOCK_MONOTONIC, which is read without a system call.
inline transport::Time monotonic_now() {
  return std::chrono::steady_clock::now().time_since_epoch();
}

inline timespec to_timespec(transport::Duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {.tv_sec = seconds.count(), .tv_nsec = (duration - seconds).count()};
}

}  // namespace weir::os
