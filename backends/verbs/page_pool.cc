#include "backends/verbs/page_pool.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weir::verbs {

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
  return os::map_pages(bytes);
}

void PagePool::give_back(Pages pages) {
  if (!pages || pages.get_deleter().bytes > kLargestKeptBytes) return;
  const std::scoped_lock lock(mutex_);
  if (kept_.size() == kMostKept) kept_.erase(kept_.begin());
  kept_.push_back(std::move(pages));
}

}  // namespace weir::verbs
