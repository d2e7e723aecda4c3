#include "backends/linux/pages.h"

#include <sys/mman.h>

namespace weir::os {

void Unmap::operator()(void* start) const { munmap(start, bytes); }

Pages map_pages(std::size_t bytes) {
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  Pages pages(start, Unmap{bytes});
  // After a fork, copy-on-write could move the parent off the pages that an adapter uses.
  if (madvise(start, bytes, MADV_DONTFORK) != 0) return nullptr;
  return pages;
}

}  // namespace weir::os
