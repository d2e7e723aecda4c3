#include "props/fuzz/process.h"

#include <sys/mman.h>
#include <sys/time.h>

#include <csignal>

namespace weir::props {

void limit_cpu_time(std::chrono::milliseconds limit) {
  std::signal(SIGPROF, SIG_DFL);
  const itimerval timer{{}, {limit.count() / 1000, limit.count() % 1000 * 1000}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void Unmap::operator()(void* memory) const { munmap(memory, bytes); }

void* map_shared(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return memory;
}

}  // namespace weir::props
