#include "backends/sim/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <new>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace weir::sim {
namespace {

constexpr std::size_t kLargestSpareBytes = std::size_t{2} << 20;
constexpr std::size_t kMostSpareBytes = std::size_t{32} << 20;

struct Spares {
  std::map<std::size_t, std::vector<std::byte*>> by_size;
  std::size_t bytes = 0;
};

// Never destroyed, as a World may be static too.
Spares& spares() {
  static auto* spares = new Spares;
  return *spares;
}

std::size_t mapped_size(std::size_t bytes) {
  return bytes > kLargestSpareBytes ? bytes : std::bit_ceil(std::max(bytes, Pages::kPageBytes));
}

// Lets ASan report any access to the mapping beyond its first `usable` bytes.
void fence([[maybe_unused]] std::byte* start, [[maybe_unused]] std::size_t usable,
           [[maybe_unused]] std::size_t size) {
#ifdef __SANITIZE_ADDRESS__
  __asan_poison_memory_region(start + usable, size - usable);
  __asan_unpoison_memory_region(start, usable);
#endif
}

}  // namespace

Pages::Pages(std::size_t bytes) {
  const std::size_t size = mapped_size(bytes);
  const auto spare = spares().by_size.find(size);
  if (spare != spares().by_size.end() && !spare->second.empty()) {
    bytes_ = {spare->second.back(), bytes};
    spare->second.pop_back();
    spares().bytes -= size;
    fence(bytes_.data(), bytes, size);
    std::memset(bytes_.data(), 0, bytes);
    return;
  }
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  bytes_ = {static_cast<std::byte*>(start), bytes};
  fence(bytes_.data(), bytes, size);
}

Pages::~Pages() {
  const std::size_t size = mapped_size(bytes_.size());
  if (size <= kLargestSpareBytes && spares().bytes + size <= kMostSpareBytes) {
    fence(bytes_.data(), 0, size);
    spares().by_size[size].push_back(bytes_.data());
    spares().bytes += size;
  } else {
    fence(bytes_.data(), size, size);
    munmap(bytes_.data(), size);
  }
}

}  // namespace weir::sim
