#include "backends/linux/sparse_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace weir::os {
namespace {

std::size_t offset_in_page(const std::byte* place) {
  return reinterpret_cast<std::uintptr_t>(place) % page_bytes();
}

}  // namespace

std::size_t page_bytes() { return static_cast<std::size_t>(getpagesize()); }

Pages map_sparse(int descriptor, std::size_t bytes) {
  void* const start = mmap(nullptr, bytes, PROT_NONE, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) return nullptr;
  Pages pages(start, {bytes});

  // The program's mlockall(), a huge page or a core dump would each fill the holes.
  munlock(start, bytes);
  for (const int advice : {MADV_NOHUGEPAGE, MADV_DONTDUMP}) madvise(start, bytes, advice);
  if (mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0) return nullptr;
  return pages;
}

// Before Linux 5.14 the advice is unknown, and pages are found as they are touched.
bool back_pages(std::span<std::byte> bytes) {
  const std::size_t before = offset_in_page(bytes.data());
  return madvise(bytes.data() - before, bytes.size() + before, MADV_POPULATE_WRITE) == 0 ||
         errno == EINVAL;
}

void discard_pages(std::span<std::byte> bytes) {
  const std::size_t skipped = (page_bytes() - offset_in_page(bytes.data())) % page_bytes();
  if (bytes.size() < skipped + page_bytes()) return;
  const std::size_t whole = (bytes.size() - skipped) / page_bytes() * page_bytes();
  madvise(&bytes[skipped], whole, MADV_REMOVE);
}

}  // namespace weir::os
