#include "core/posix/own_descriptor.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "core/posix/libc.h"
#include "core/posix/table.h"

namespace weir::posix {
namespace {

constinit std::atomic<int> last_limit = INT_MAX;

int read_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return last_limit = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

}  // namespace

bool is_in_reserve(int fd) {
  constexpr int kMostReserved = 64;
  const int limit = last_limit.load(std::memory_order_relaxed);
  return fd >= limit - std::min(kMostReserved, limit / 8);
}

bool has_descriptors_to_spare() {
  if (table::own_count() >= static_cast<unsigned>(read_limit() / 4)) return false;
  const auto lowest_free = static_cast<int>(system_call(SYS_eventfd2, 0, O_CLOEXEC));
  system_call(SYS_close, lowest_free);
  return lowest_free >= 0 && !is_in_reserve(lowest_free + 8);
}

// Above all that select() can wait for, if the limit allows. Much higher would make the kernel's
// table, which every fork copies, larger than the program needs.
int take_as_own(int fd, InChild in_child) {
  const int limit = table::is_own(fd) ? 0 : read_limit();
  for (int lowest = std::min(limit - limit / 4, FD_SETSIZE); lowest > fd; lowest /= 2) {
    const auto moved = static_cast<int>(system_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest));
    if (moved < 0) continue;
    const bool is_fit = !is_in_reserve(moved);
    // Through libc, as it was opened, so that a sanitizer knows the number to be free.
    libc::close(is_fit ? std::exchange(fd, moved) : moved);
    if (is_fit) break;
  }
  table::mark_own(fd, in_child == InChild::kKept ? &table::inherited_mark : &table::private_mark);
  return fd;
}

OwnDescriptor::~OwnDescriptor() {
  if (!*this) return;
  table::mark_own(fd_, nullptr);
  system_call(SYS_close, fd_);
}

// opendir() would call malloc().
std::vector<int> open_descriptors() {
  std::vector<int> numbers;
  const long folder = system_call(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_CLOEXEC);
  if (folder < 0) return numbers;
  alignas(dirent64) std::array<char, 1024> entries;
  for (long size; (size = system_call(SYS_getdents64, folder, &entries, entries.size())) > 0;) {
    for (const char* next = entries.data(); next < entries.data() + size;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(next);
      next += entry->d_reclen;
      const long number = std::strtol(entry->d_name, nullptr, 10);
      if (entry->d_name[0] != '.' && number != folder) numbers.push_back(static_cast<int>(number));
    }
  }
  system_call(SYS_close, folder);
  return numbers;
}

std::uint32_t events_of(int fd, std::uint32_t wanted) {
  pollfd entry{fd, static_cast<short>(wanted), 0};
  for (timespec none{}; system_call(SYS_ppoll, &entry, 1, &none, nullptr, 0) == -EINTR;) {
  }
  return static_cast<std::uint16_t>(entry.revents);
}

std::uint64_t socket_inode(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace weir::posix
