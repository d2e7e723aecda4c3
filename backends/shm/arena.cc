#include "backends/shm/arena.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>

namespace weir::shm {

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

Result<Arena> Arena::map(Descriptors& descriptors, const Descriptor& file, InChild in_child) {
  const auto no_fork = descriptors.delay_forks();
  os::Pages pages = os::map_sparse(*file, kBytes);
  if (!pages) return failure(errno);
  void* const start = pages.get();
  Arena arena(std::move(pages));
  if (in_child == InChild::kKept) return arena;
  madvise(start, kBytes, MADV_DONTFORK);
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

}  // namespace weir::shm
