#include "backends/verbs/page_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace weir::verbs {

void Unmap::operator()(void* start) const { munmap(start, bytes); }

Pages PagePool::take(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  const auto fit =
      std::ranges::find(kept_, bytes, [](const Pages& kept) { return kept.get_deleter().bytes; });
  if (fit != kept_.end()) {
    Pages pages = std::move(*fit);
    kept_.erase(fit);
    lock.unlock();
    std::memset(pages.get(), 0, bytes);
    return pages;
  }
  lock.unlock();

  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  Pages pages(start, Unmap{bytes});
  // After a fork, copy-on-write could move the parent off the pages that the adapter uses.
  if (madvise(start, bytes, MADV_DONTFORK) != 0) return nullptr;
  return pages;
}

void PagePool::give_back(Pages pages) {
  if (!pages || pages.get_deleter().bytes > kLargestKeptBytes) return;
  const std::scoped_lock lock(mutex_);
  if (kept_.size() == kMostKept) kept_.erase(kept_.begin());
  kept_.push_back(std::move(pages));
}

}  // namespace weir::verbs
