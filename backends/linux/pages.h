#pragma once

#include <cstddef>
#include <memory>

namespace weir::os {

struct Unmap {
  std::size_t bytes;
  void operator()(void* start) const;
};

// Whole pages of their own, which a forked child does not inherit.
using Pages = std::unique_ptr<void, Unmap>;

// `bytes` zeros, or null if there is no memory.
Pages map_pages(std::size_t bytes);

}  // namespace weir::os
