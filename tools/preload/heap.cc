// The preload's own operator new, which the program does not see. A signal handler may call
// socket() or close() while its thread is in malloc(), so Weir cannot use that.
//
// A sanitizer must see every block, so under one there is no such heap.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <mutex>
#include <new>
#include <utility>

#include "core/posix/signals.h"

namespace weir::preload {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{256} << 10;
constexpr std::size_t kLargestBlock = std::size_t{32} << 10;  // A larger one is mapped by itself.

// It lies just before what the caller gets.
struct alignas(std::max_align_t) Header {
  std::byte* block;
  std::size_t bytes;
};

struct FreeBlock {
  FreeBlock* next;
};

// Every kind of fork turns it to zeros, which is an empty heap with a free lock. So a child never
// sees another thread's half-made change, and only gives up its parent's free blocks.
struct Heap {
  std::mutex mutex;
  std::array<FreeBlock*, std::bit_width(kLargestBlock)> free;  // For each power of two.
  std::byte* next;
  std::size_t left;
};

std::byte* map(std::size_t bytes) {
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(start);
}

Heap& heap() {
  static constinit std::atomic<Heap*> only = nullptr;
  Heap* found = only.load(std::memory_order_acquire);
  if (found != nullptr) return *found;
  auto* const fresh = reinterpret_cast<Heap*>(map(sizeof(Heap)));
  madvise(fresh, sizeof(Heap), MADV_WIPEONFORK);
  return only.compare_exchange_strong(found, fresh) ? *fresh : *found;
}

std::byte* take_block(std::size_t bytes) {
  if (bytes > kLargestBlock) return map(bytes);
  const posix::BrieflyInside inside;
  Heap& own = heap();
  const std::scoped_lock lock(own.mutex);
  if (FreeBlock*& first = own.free[std::countr_zero(bytes)]; first != nullptr) {
    return reinterpret_cast<std::byte*>(std::exchange(first, first->next));
  }
  if (own.left < bytes) {
    own.next = map(kChunkBytes);
    own.left = kChunkBytes;
  }
  own.left -= bytes;
  return std::exchange(own.next, own.next + bytes);
}

void* allocate(std::size_t size, std::size_t alignment) {
  const std::size_t needed = size + std::max(alignment, sizeof(Header));
  if (needed < size) throw std::bad_alloc();
  const std::size_t bytes = needed > kLargestBlock ? needed : std::bit_ceil(needed);
  std::byte* const block = take_block(bytes);
  std::byte* start = block + sizeof(Header);
  start += -reinterpret_cast<std::uintptr_t>(start) % alignment;
  reinterpret_cast<Header*>(start)[-1] = {block, bytes};
  return start;
}

void release(void* start) {
  if (start == nullptr) return;
  const auto [block, bytes] = static_cast<Header*>(start)[-1];
  if (bytes > kLargestBlock) return static_cast<void>(munmap(block, bytes));
  const posix::BrieflyInside inside;
  Heap& own = heap();
  const std::scoped_lock lock(own.mutex);
  FreeBlock*& first = own.free[std::countr_zero(bytes)];
  first = ::new (block) FreeBlock{first};
}

}  // namespace
}  // namespace weir::preload

// libstdc++ builds the other forms on these. The preload has a copy of its own of that.

void* operator new(std::size_t size) {
  return weir::preload::allocate(size, alignof(std::max_align_t));
}
void* operator new(std::size_t size, std::align_val_t alignment) {
  return weir::preload::allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* start) noexcept { weir::preload::release(start); }
void operator delete(void* start, std::size_t /*size*/) noexcept { weir::preload::release(start); }
void operator delete(void* start, std::align_val_t /*alignment*/) noexcept {
  weir::preload::release(start);
}

#endif
