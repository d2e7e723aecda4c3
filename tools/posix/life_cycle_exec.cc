// Running another program in a process that owns connections. exec ends Weir's threads and closes
// its devices, so whatever they still have to do is done first, or by a process that stays behind.
#include <fcntl.h>
#include <unistd.h>

#include "core/settings/log.h"
#include "tools/posix/calls.h"
#include "tools/posix/keeper.h"
#include "tools/posix/libc.h"
#include "tools/posix/life_cycle.h"
#include "tools/posix/process.h"
#include "tools/posix/relay.h"
#include "tools/posix/signals.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

// Closes what exec would close. Returns whether a connection that this process owns is left.
bool close_on_exec() {
  const Inside inside;
  for (const int fd : table::known_numbers()) {
    if (table::has_file(fd) && libc::fcntl(fd, F_GETFD) == FD_CLOEXEC) posix::close(fd);
  }
  return owns_connections();
}

}  // namespace

int execute(const std::function<bool()>& will_succeed, const std::function<int()>& exec) {
  Process* const process = Process::if_made();
  if (process == nullptr || is_inside() || !process->is_ours() || !will_succeed()) return exec();
  lend_listeners();
  if (Process::own_threads() == 0) return exec();

  const Time start = now();
  if (close_on_exec() || !process->service().wait_for_chores(start, start + Relay::kTimeToClaim)) {
    if (!has_other_threads()) return go_on_in_child(exec);
    settings::warn("exec in a process with threads resets its RDMA connections; fork first");
  }
  process->finish();
  return exec();
}

}  // namespace weir::posix
