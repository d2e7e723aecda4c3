#include "backends/shm/regions.h"

#include <algorithm>
#include <atomic>

namespace weir::shm {
namespace {

// So that one connection's key is no use on another. It skips zero.
std::uint32_t next_key() {
  static std::atomic<std::uint32_t> keys = 1;
  return keys.fetch_add(2);
}

}  // namespace

class Regions::Region final : public transport::Region {
 public:
  Region(Regions& regions, std::size_t slot)
      : regions_(regions), slot_(slot), extent_(regions.extents_[slot]) {}
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() override { regions_.free(slot_); }

  [[nodiscard]] std::span<std::byte> bytes() const override { return extent_.bytes; }
  [[nodiscard]] std::uint32_t local_key() const override { return extent_.key; }
  [[nodiscard]] std::uint32_t remote_key() const override { return extent_.key; }

  // A true address would tell the peer where this process's libraries lie.
  [[nodiscard]] std::uint64_t remote_address() const override {
    return regions_.arena_.offset_of(extent_.bytes.data());
  }

 private:
  Regions& regions_;
  const std::size_t slot_;
  const Extent extent_;
};

Result<std::unique_ptr<transport::Region>> Regions::allocate(std::size_t bytes,
                                                             transport::Access access) {
  const std::scoped_lock lock(mutex_);
  auto* const unused = std::ranges::find(extents_, 0U, &Extent::key);
  if (unused == extents_.end() || bytes > Arena::kBytes) return kNoMemory;

  // The first gap that fits.
  const std::size_t whole = (bytes + os::page_bytes() - 1) / os::page_bytes() * os::page_bytes();
  for (std::size_t offset = os::page_bytes(); const auto pages = arena_.at(offset, whole);) {
    const auto* const other = std::ranges::find_if(extents_, [&](const Extent& extent) {
      return extent.key != 0 && extent.pages.begin() < pages->end() &&
             pages->begin() < extent.pages.end();
    });
    if (other != extents_.end()) {
      offset = arena_.offset_of(other->pages.data()) + other->pages.size();
      continue;
    }
    *unused = {pages->first(bytes), *pages, next_key()};
    const auto slot = static_cast<std::size_t>(unused - extents_.begin());
    if (access != transport::Access::kLocal) {
      ControlPage::Window& window = arena_.control().windows[slot];
      window.offset = static_cast<std::uint32_t>(offset);
      window.length = static_cast<std::uint32_t>(bytes);
      window.key = unused->key;
    }
    return {std::make_unique<Region>(*this, slot)};
  }
  return kNoMemory;
}

bool Regions::holds(transport::LocalBuffer buffer) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(extents_, [&](const Extent& extent) {
    return extent.key == buffer.key && buffer.data >= extent.bytes.data() &&
           buffer.data + buffer.length <= extent.bytes.data() + extent.bytes.size();
  });
}

// A peer that has yet to hear of the end may still write there, and counts on the pages it backed.
void Regions::free(std::size_t slot) {
  const std::scoped_lock lock(mutex_);
  arena_.control().windows[slot].key = 0;
  const Extent extent = std::exchange(extents_[slot], {});
  if (arena_.control().is_stopped == 0) os::discard_pages(extent.pages);
}

}  // namespace weir::shm
