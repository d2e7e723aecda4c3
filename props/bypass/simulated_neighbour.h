#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

#include "core/bypass/finder.h"
#include "core/transport/runtime.h"

namespace weir::props {

// Where the two ends of one connection open links in shared memory. It needs no proof.
class Neighbourhood {
 public:
  // `ring` wakes whoever sleeps on that end's doorbell. It must not wait.
  void add_end(bypass::Role role, std::function<void()> ring) {
    rings_[index_of(role)] = std::move(ring);
  }

  std::unique_ptr<bypass::Search> search(const bypass::Terms& terms);

  // As the kernel does for a process that dies.
  void hang_up(bypass::Role role);

 private:
  struct Memory;
  class Neighbour;
  class Search;

  static std::size_t index_of(bypass::Role role) { return static_cast<std::size_t>(role); }

  std::array<std::function<void()>, 2> rings_;
  std::array<Search*, 2> searches_{};
  std::array<std::weak_ptr<Memory>, 2> last_;
  std::atomic<std::size_t> used_bytes_ = 0;
};

}  // namespace weir::props
