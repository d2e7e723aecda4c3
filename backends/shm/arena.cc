#include "backends/shm/arena.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>

namespace weir::shm {
namespace {

std::size_t offset_in_page(const std::byte* place) {
  return reinterpret_cast<std::uintptr_t>(place) % page_bytes();
}

}  // namespace

std::size_t page_bytes() { return static_cast<std::size_t>(getpagesize()); }

Result<Descriptor> Arena::make_file(Descriptors& descriptors) {
  Result<Descriptor> file =
      descriptors.open([] { return memfd_create("weir-shm", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (file && (ftruncate(**file, kBytes) != 0 ||
               fcntl(**file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)) {
    return failure(errno);
  }
  return file;
}

// Huge pages can be sealed too, but touching one raises SIGBUS when the host has none.
bool Arena::is_file(int descriptor) {
  const int seals = fcntl(descriptor, F_GET_SEALS);
  struct statfs system {};
  struct stat file {};
  return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 &&
         (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) == 0 &&
         (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDWR && fstatfs(descriptor, &system) == 0 &&
         system.f_type == TMPFS_MAGIC && fstat(descriptor, &file) == 0 && file.st_size == kBytes;
}

Result<Arena> Arena::map(Descriptors& descriptors, const Descriptor& file) {
  const auto no_fork = descriptors.delay_forks();
  void* const start = mmap(nullptr, kBytes, PROT_NONE, MAP_SHARED, *file, 0);
  if (start == MAP_FAILED) return failure(errno);
  Arena arena(os::Pages(start, {kBytes}));

  // The program's mlockall(), a huge page or a core dump would each fill the holes.
  munlock(start, kBytes);
  for (const int advice : {MADV_DONTFORK, MADV_NOHUGEPAGE, MADV_DONTDUMP}) {
    madvise(start, kBytes, advice);
  }
  if (mprotect(start, kBytes, PROT_READ | PROT_WRITE) != 0) return failure(errno);
  const Status backed = back_pages({static_cast<std::byte*>(start), ControlPage::kBytes});
  if (!backed) return backed.error();
  return arena;
}

std::optional<std::span<std::byte>> Arena::at(std::uint64_t offset, std::size_t bytes) const {
  if (offset < ControlPage::kBytes || offset > kBytes || bytes > kBytes - offset) {
    return std::nullopt;
  }
  return std::span(static_cast<std::byte*>(pages_.get()) + offset, bytes);
}

std::optional<std::span<std::byte>> Arena::at(transport::RemoteAddress start,
                                              std::size_t bytes) const {
  for (const ControlPage::Window& window : control().windows) {
    if (start.key == 0 || window.key != start.key) continue;
    const std::uint64_t skipped = start.address - window.offset;
    const std::uint32_t length = window.length;
    if (skipped <= length && bytes <= length - skipped) return at(start.address, bytes);
  }
  return std::nullopt;
}

// Before Linux 5.14 the advice is unknown, and pages are found as they are touched.
Status back_pages(std::span<std::byte> bytes) {
  const std::size_t before = offset_in_page(bytes.data());
  const bool failed =
      madvise(bytes.data() - before, bytes.size() + before, MADV_POPULATE_WRITE) != 0;
  return failed && errno != EINVAL ? kNoMemory : Status{};
}

void discard_pages(std::span<std::byte> bytes) {
  const std::size_t skipped = (page_bytes() - offset_in_page(bytes.data())) % page_bytes();
  if (bytes.size() < skipped + page_bytes()) return;
  const std::size_t whole = (bytes.size() - skipped) / page_bytes() * page_bytes();
  madvise(&bytes[skipped], whole, MADV_REMOVE);
}

}  // namespace weir::shm
