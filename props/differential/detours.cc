// With the preload's calls, this makes a library whose connections move to TCP and back between
// any two calls. DIFFERENTIAL_SEED chooses when. Without it, they stay where they are.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>

#include "core/posix/testing.h"

namespace {

std::atomic<std::uint64_t> state;
std::atomic<int> logged;
const char* log_path;

std::uint64_t mix(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

// For the runner, which counts the cases that took one.
void log_detour() {
  if (log_path == nullptr || ++logged > 500) return;
  const int error = errno;
  const long log = syscall(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
  syscall(SYS_write, log, "detour\n", 7);
  syscall(SYS_close, log);
  errno = error;
}

bool decide() {
  const bool detours = mix(state += 0x9e3779b97f4a7c15) % 3 == 0;
  if (detours) log_detour();
  return detours;
}

// glibc gives a constructor the program's arguments. The first is the case's name.
[[gnu::constructor]] void start(int count, char** arguments) {
  const char* seed = std::getenv("DIFFERENTIAL_SEED");
  if (seed == nullptr || *seed == '\0') return;
  state = std::strtoull(seed, nullptr, 10);
  for (const char* name = arguments[count > 1 ? 1 : 0]; *name != '\0'; ++name) {
    state = mix(state + static_cast<unsigned char>(*name));
  }
  log_path = std::getenv("DIFFERENTIAL_LOG");
  weir::posix::force_detours(decide);
}

}  // namespace
