#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

#include "backends/linux/pages.h"

namespace weir::verbs {

using os::Pages;

// Keeps a few small mappings for the next connection. A new one costs two system calls and a fault
// for each page, and unmapping it interrupts every core that runs the process.
class PagePool {
 public:
  static constexpr std::size_t kLargestKeptBytes = std::size_t{64} * 1024;
  static constexpr std::size_t kMostKept = 24;

  // `bytes` zeros, or null if there is no memory.
  Pages take(std::size_t bytes);

  // No adapter may have a key to them any more.
  void give_back(Pages pages);

 private:
  std::mutex mutex_;
  std::vector<Pages> kept_;  // The oldest first.
};

}  // namespace weir::verbs
