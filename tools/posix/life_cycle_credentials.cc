// The kernel lets a thread write to an RDMA device only with the very credentials under which it
// was opened. Any change makes new ones, and makes them anew for each thread. So Weir closes its
// devices and stops its threads before a change, and starts again from the thread that made it.
// Open connections are left to a keeper.
#include <sys/wait.h>

#include "core/settings/log.h"
#include "tools/posix/keeper.h"
#include "tools/posix/life_cycle.h"
#include "tools/posix/process.h"
#include "tools/posix/signals.h"
#include "tools/posix/socket.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

// They would stay the keeper's, where the program could not wait for them.
bool has_children() {
  const Inside inside;
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

int change_here(const std::function<int()>& change) {
  Process* const process = Process::if_made();
  const bool is_running = process != nullptr && process->is_ours() && Process::own_threads() != 0;
  int result = 0;
  {
    const Inside inside;
    if (has_other_threads()) Process::give_up_rdma();
    if (!is_running) {
      result = from_libc(change());
    } else {
      settings::log("closing the RDMA devices, as the process changes its credentials");
      const std::vector<table::Reference> files = table::all_files();
      process->service().stop();
      bool did_reset = false;
      for (const table::Reference& file : files) {
        if (auto* const socket = file.as<Socket>()) did_reset |= socket->suspend();
      }
      if (did_reset) {
        settings::warn(
            "changing user or group in a process with threads or children resets its RDMA "
            "connections; connect after the change, or leave them to TCP with WEIR_EXCEPT");
      }
      process->close_devices();
      result = from_libc(change());
      process->service().resume();
      for (const table::Reference& file : files) {
        if (auto* const socket = file.as<Socket>()) socket->resume();
      }
    }
    die_with_keeper();
  }
  return to_libc(result);
}

}  // namespace

int change_credentials(const std::function<int()>& change) {
  if (is_inside()) return change();
  const bool needs_keeper = has_started() && Process::get().is_ours() && owns_connections();
  if (!needs_keeper || has_children() || has_other_threads()) return change_here(change);
  return go_on_in_child([&] { return change_here(change); });
}

}  // namespace weir::posix
