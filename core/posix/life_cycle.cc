#include "core/posix/life_cycle.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <optional>

#include "core/posix/direct_socket.h"
#include "core/posix/libc.h"
#include "core/posix/own_threads.h"
#include "core/posix/process.h"
#include "core/posix/reasons.h"
#include "core/posix/signals.h"
#include "core/posix/table.h"
#include "core/posix/tcp_socket.h"
#include "core/settings/log.h"

namespace weir::posix {
namespace {

using Pause = BypassThread::Pause;

constinit std::atomic<bool> is_filtered = false;

// Null if Weir has nothing to do, or may hold any lock.
Process* started_process() { return is_inside() ? nullptr : Process::if_made(); }

// Calls `visit` with each number that is a `Kind`'s, from outside Weir.
template <typename Kind, typename Visit>
void for_each(Visit visit) {
  std::vector<int> numbers;
  {
    const Inside inside;
    numbers = table::known_numbers();
  }
  for (const int fd : numbers) {
    const table::Reference file = table::find(fd);
    if (auto* const found = file.as<Kind>()) visit(fd, *found);
  }
}

template <typename Kind>
void for_each_inside(void (Kind::*call)()) {
  for_each<Kind>([call](int, Kind& file) {
    const Inside inside;
    (file.*call)();
  });
}

bool survives_exec(int fd) { return system_call(SYS_fcntl, fd, F_GETFD) == 0; }

// Sends back to TCP each connection that the new program gets. Unread bypass bytes go with it, or
// the connection is reset.
void hand_over_sockets(const std::function<Successor()>& ask) {
  std::optional<Successor> successor;
  for_each<TcpSocket>([&](int fd, TcpSocket& socket) {
    const int passed = survives_exec(fd) ? fd : socket.childs_number();
    if (passed < 0 || socket.hand_to_kernel(reasons::kOtherProgram)) return;
    if (!successor) successor = ask();
    socket.hand_over(passed, successor->has_preload || !successor->will_run);
  });
}

void await_direct_delivery() {
  for_each<DirectSocket>([](int, DirectSocket& socket) {
    poll_until(TcpSocket::kLandingTime, [&] { return !socket.is_delivering(); });
  });
}

// exec ends the threads and closes the devices that direct sockets need.
void finish_direct_sockets(Process& process) {
  for_each<DirectSocket>([](int fd, DirectSocket& socket) {
    if (socket.side() != Side::kKernel && !survives_exec(fd)) posix::close(fd);
  });
  await_direct_delivery();
  for_each<DirectSocket>([](int, DirectSocket& socket) { socket.suspend(); });
  process.direct().finish();
}

// The destructors of other libraries may still send, and a handler that is added now runs after
// them.
[[gnu::destructor]] void finish_at_exit() {
  on_exit([](int, void*) { finish_process(); }, nullptr);
}

}  // namespace

void adopt_inherited() {
  const Inside inside;
  const std::vector<int> numbers = open_descriptors();
  for (const int candidate : numbers) {
    std::unique_ptr<BypassFile> file =
        candidate > STDERR_FILENO ? BypassFile::adopt(candidate) : nullptr;
    if (!file) continue;
    const std::uint64_t inode = file->tcp().inode;
    int first = -1;
    for (const int fd : numbers) {
      if (socket_inode(fd) != inode) continue;
      if (first >= 0) {
        table::duplicate(first, fd);
      } else if (!file->is_readable()) {
        KernelTcp::reset(fd);
      } else {
        Process::get();
        const auto socket = std::make_shared<TcpSocket>();
        if (table::install(first = fd, socket)) socket->inherit(std::exchange(file, nullptr));
      }
    }
  }
}

void hand_to_kernel(int fd, Error reason) {
  const table::Reference file = is_inside() ? table::Reference() : table::find(fd);
  if (auto* const socket = file.as<TcpSocket>()) socket->hand_to_kernel(reason);
}

bool needs_weir(int fd) {
  const table::Reference file = table::find(fd);
  return file.as<DirectSocket>() != nullptr || (file && file->side() != Side::kKernel);
}

void pass_to_stranger(int fd) {
  const table::Reference file = table::find(fd);
  if (auto* const socket = file.as<TcpSocket>()) socket->hand_over(fd, false);
}

void note_childs_number(int fd, int copy) {
  const table::Reference file = table::find(fd);
  if (auto* const socket = file.as<TcpSocket>()) socket->note_childs_number(copy);
}

void forget(int fd) {
  if (!table::has_file(fd) || (!is_filtered && is_borrowing_memory())) return;
  const Inside inside;
  table::remove(fd);
}

int execute(const std::function<Successor()>& successor, const std::function<int()>& exec) {
  Process* const process = started_process();
  if (process == nullptr) return exec();
  hand_over_sockets(successor);
  // The child of vfork() leaves its parent's memory as it is, and holds nothing of it at the exec.
  if (!Process::is_current()) return exec();

  if (process->direct().is_open() && successor().will_run) finish_direct_sockets(*process);
  const Pause pause(process->bypass_thread());
  for_each_inside(&TcpSocket::leave);
  const int result = exec();
  const int error = errno;
  for_each_inside(&TcpSocket::rejoin);
  for_each_inside(&TcpSocket::take_back_file);
  errno = error;
  return result;
}

void spawn(const std::function<Successor()>& successor, const std::function<void()>& start) {
  if (started_process() == nullptr) return start();
  hand_over_sockets(successor);
  start();
  for_each_inside(&TcpSocket::take_back_file);
}

// The kernel lets a thread write to an RDMA device only with the very credentials under which it
// was opened. Any change makes new ones, and makes them anew for each thread. So Weir closes its
// devices before a change, and opens them again from threads that start after it.
long change_credentials(const std::function<long()>& change) {
  if (is_inside() || (is_filtered && !has_started())) return change();
  Process& process = Process::get();
  if ((is_filtered && !process.direct().is_open()) || !Process::is_current()) return change();

  // The bypass thread has credentials of its own too, which its later threads would inherit.
  const Pause pause(process.bypass_thread());
  if (has_other_threads()) process.give_up_rdma();
  if (!process.direct().is_open()) return change();

  settings::log("closing the RDMA devices, as the process changes its credentials");
  await_direct_delivery();
  bool did_reset = false;
  for_each<DirectSocket>([&](int, DirectSocket& socket) { did_reset |= socket.suspend(); });
  if (did_reset) {
    settings::warn(
        "changing user or group resets direct RDMA connections; connect after the change, or run "
        "without --require-rdma");
  }
  process.may_use_rdma() ? process.direct().close() : process.direct().finish();
  const long result = change();
  const int error = errno;
  for_each<DirectSocket>([](int, DirectSocket& socket) { socket.resume(); });
  errno = error;
  return result;
}

// The kernel refuses some of these changes to a process that has other threads.
long change_namespaces(const std::function<long()>& change) {
  if (started_process() == nullptr) return change();
  return change_credentials([&] {
    await_own_threads();
    return change();
  });
}

bool is_borrowing_memory() { return !Process::is_current(); }

bool has_started() { return Process::if_made() != nullptr; }

bool end_bypasses_for_good() {
  Process* const process = started_process();
  if (!Process::is_current()) return true;
  Process::forbid_bypasses(reasons::kConfined);
  if (process == nullptr) return true;
  bool has_unread = false;
  for_each<TcpSocket>(
      [&](int, TcpSocket& socket) { has_unread |= !socket.hand_to_kernel(reasons::kConfined); });
  const Pause pause(process->bypass_thread());
  await_own_threads();
  return !has_unread;
}

// The filter may kill the process for any call of Weir's, so it forgets all files that it can.
void stop_for_seccomp() {
  if (is_filtered || !Process::is_current()) return;
  end_bypasses_for_good();
  Process::stop_tracking();
  bool needs_sets = false;
  for_each<Socket>([&](int fd, Socket&) { needs_sets |= needs_weir(fd); });
  const Inside inside;
  for (const int fd : table::known_numbers()) {
    const bool is_set = table::find(fd).as<Socket>() == nullptr;
    if (table::has_file(fd) && !(is_set ? needs_sets : needs_weir(fd))) table::remove(fd);
  }
  settings::stop_logging();
  is_filtered = true;
}

void finish_process() {
  Process* const process = started_process();
  if (process == nullptr || (is_filtered && !process->direct().is_open()) ||
      !Process::is_current()) {
    return;
  }
  // Signals may come meanwhile. If a handler exits, that ends the wait.
  if (static std::atomic<pid_t> finished = 0; finished.exchange(getpid()) == getpid()) return;
  Process::forbid_bypasses(reasons::kExiting);
  const Pause pause(process->bypass_thread());
  for_each_inside(&TcpSocket::leave);

  if (!process->direct().is_open()) return;
  if (!is_in_handler()) fcloseall();  // Unlike fflush(), it waits for no lock.
  for_each_inside(&DirectSocket::close_for_exit);
  process->direct().finish();
}

}  // namespace weir::posix
