#include "core/posix/descriptor_limit.h"

#include "core/posix/process.h"

namespace weir::posix {

bool free_descriptors() {
  using namespace std::chrono_literals;
  if (is_inside() || !Process::get().is_current()) return false;
  const unsigned before = table::own_count();
  BypassThread& thread = Process::get().bypass_thread();
  const bool was_running = thread.is_running();
  const BypassThread::Pause pause(thread, 5s);
  // A thread that was asleep on a bypass has yet to give its wake-up descriptor back.
  if (was_running) poll_until(20ms, [] { return table::own_count() == 0; });
  return was_running || table::own_count() < before;
}

void note_new_descriptor(int fd) {
  if (!is_in_reserve(fd) || is_inside()) return;
  const Inside inside;
  Process::get().bypass_thread().close_all_soon();
}

}  // namespace weir::posix
