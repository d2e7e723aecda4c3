#include "core/posix/descriptor_limit.h"

#include "core/posix/process.h"

namespace weir::posix {

bool free_descriptors() {
  using namespace std::chrono_literals;
  if (is_inside() || !Process::is_current()) return false;
  const unsigned before = table::own_count();
  BypassThread& thread = Process::get().bypass_thread();
  const bool was_running = thread.is_running();
  const BypassThread::Pause pause(thread, 5s);
  // A thread that was asleep on a bypass has yet to give its wake-up descriptor back.
  if (was_running) poll_until(20ms, [] { return table::own_count() == 0; });
  if (was_running || table::own_count() < before) return true;

  // This costs more, so it comes last: an exec can no longer pass unread bytes on.
  const int error = errno;
  for (const int fd : table::known_numbers()) {
    const table::Reference file = table::find(fd);
    if (auto* const socket = file.as<TcpSocket>()) socket->give_up_descriptors();
  }
  errno = error;
  return table::own_count() < before;
}

void note_new_descriptor(int fd) {
  if (!is_in_reserve(fd) || is_inside()) return;
  const Inside inside;
  Process::get().bypass_thread().close_all_soon();
}

}  // namespace weir::posix
