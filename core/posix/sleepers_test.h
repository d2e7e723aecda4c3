// Waiting for another thread to fall asleep, for this folder's tests.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <fstream>
#include <string>
#include <thread>

namespace weir::posix {

inline constexpr int kPatienceSeconds = 10;

inline bool comes_to_sleep_in(long system_call, pid_t thread) {
  using Clock = std::chrono::steady_clock;
  for (const auto end = Clock::now() + std::chrono::seconds(kPatienceSeconds);
       Clock::now() < end;) {
    long current = -1;
    std::ifstream file("/proc/self/task/" + std::to_string(thread) + "/syscall");
    if (file >> current && current == system_call) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

}  // namespace weir::posix
