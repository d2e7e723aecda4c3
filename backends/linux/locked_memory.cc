#include "backends/linux/locked_memory.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace weir::os {
namespace {

// The kernel gives the first user namespace this fixed inode number.
constexpr ino_t kFirstUserNamespace = 0xefff'fffd;

bool is_in_first_user_namespace() {
  struct stat status {};
  return stat("/proc/self/ns/user", &status) != 0 || status.st_ino == kFirstUserNamespace;
}

bool has_lock_capability() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

}  // namespace

std::optional<std::size_t> locked_memory_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  // Root in a rootless container has the capability, but it does not count there.
  if (has_lock_capability() && is_in_first_user_namespace()) return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace weir::os
