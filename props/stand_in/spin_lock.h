#pragma once

#include <sched.h>

#include <atomic>

namespace weir::stand_in {

// As cheap as a provider's own lock, so that a benchmark shows little of the stand-in.
class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) sched_yield();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};

}  // namespace weir::stand_in
