#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "backends/shm/arena.h"
#include "core/transport/queue_pair.h"

namespace weir::shm {

// The regions in a queue pair's own arena. Keys catch mistakes, but keep nothing from a peer that
// means harm: it has mapped the whole arena. Any task may call it.
class Regions {
 public:
  explicit Regions(const Arena& arena) : arena_(arena) {}

  Result<std::unique_ptr<transport::Region>> allocate(std::size_t bytes, transport::Access access);

  // Whether the buffer lies in the region that has its key.
  [[nodiscard]] bool holds(transport::LocalBuffer buffer) const;

 private:
  class Region;

  struct Extent {
    std::span<std::byte> bytes;  // Empty if the slot is free.
    std::span<std::byte> pages;
    std::uint32_t key = 0;
  };

  void free(std::size_t slot);

  const Arena& arena_;
  mutable std::mutex mutex_;
  std::array<Extent, ControlPage::kMostRegions> extents_{};
};

}  // namespace weir::shm
