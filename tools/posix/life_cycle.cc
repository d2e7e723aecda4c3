#include "tools/posix/life_cycle.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <optional>

#include "core/settings/log.h"
#include "tools/posix/epoll.h"
#include "tools/posix/libc.h"
#include "tools/posix/process.h"
#include "tools/posix/signals.h"
#include "tools/posix/socket.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

// What a thread holds while it forks: enough that the child finds every file in a settled state.
struct Fork {
  Inside inside;
  std::vector<table::Reference> files = table::all_files();
};

thread_local Fork* current_fork = nullptr;

void before_fork() {
  current_fork = new Fork;
  for (const table::Reference& file : current_fork->files) {
    if (auto* const socket = file.as<Socket>()) socket->share(true);
    if (auto* const set = file.as<Epoll>()) set->note_kernel_member();  // The child may add some.
  }
  Process::get().service().step_mutex().lock();
  for (const table::Reference& file : current_fork->files) file->mutex().lock();
  Process::get().transport().before_fork();
  Process::get().loopback().before_fork();
  table::before_fork();
}

void after_fork_in_parent() {
  table::after_fork_in_parent();
  Process::get().loopback().after_fork_in_parent();
  Process::get().transport().after_fork_in_parent();
  for (const table::Reference& file : current_fork->files) file->mutex().unlock();
  Process::get().service().step_mutex().unlock();
  delete std::exchange(current_fork, nullptr);
}

void after_fork_in_child() {
  Process::get().progress().abandon();
  Process::get().loopback().after_fork_in_child();
  Process::start_afresh();
  table::after_fork_in_child(current_fork->files);
  for (table::Reference& file : current_fork->files) file.release();
  delete std::exchange(current_fork, nullptr);
}

template <typename Call>
void with_socket(int fd, Call call) {
  const table::Reference file = table::find(fd);
  if (auto* const socket = file.as<Socket>()) {
    const Inside inside;
    call(*socket);
  }
}

void close_sockets_for_exit() {
  const Inside inside;
  for (const table::Reference& file : table::all_files()) {
    auto* const socket = file.as<Socket>();
    if (socket == nullptr || !socket->close_for_exit()) continue;
    std::vector<int> numbers;
    table::with_numbers(*socket, [&](const std::vector<int>& all) { numbers = all; });
    for (const int fd : numbers) posix::close(fd);
  }
}

// It runs after the program's own destructors and exit handlers, but before stdio is flushed.
[[gnu::destructor]] void finish_at_exit() {
  Process* const process = Process::if_made();
  if (process == nullptr || !process->is_ours()) return;
  if (process->service().has_thread()) fcloseall();  // Unlike fflush(), it waits for no lock.
  finish_process();
}

}  // namespace

void install_fork_handlers() {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void adopt_inherited() {
  const Inside inside;
  std::vector<int> numbers = open_descriptors();
  if (numbers.empty()) numbers = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  for (const int fd : numbers) {
    adopt(fd);
    if (fd <= STDERR_FILENO) hand_to_kernel(fd);
  }
}

void adopt(int fd) {
  const Inside inside;
  if (std::shared_ptr<Socket> socket = Socket::adopt(fd)) {
    Process::get();
    table::install(fd, std::move(socket));
  }
}

void share(int fd) {
  with_socket(fd, [](Socket& socket) { socket.share(false); });
}

void hand_to_kernel(int fd) {
  with_socket(fd, [](Socket& socket) { socket.hand_to_kernel(); });
}

void forget(int fd) {
  if (!table::has_file(fd)) return;
  const Inside inside;
  static_cast<void>(table::remove(fd));
}

void share_for_spawn(bool all) {
  if (!table::was_ever_used()) return;
  const Inside inside;
  for (const int fd : table::known_numbers()) {
    if (table::has_file(fd) && (all || libc::fcntl(fd, F_GETFD) == 0)) share(fd);
  }
}

void lend_listeners() {
  const Inside inside;
  for (const int fd : table::known_numbers()) {
    with_socket(fd, [fd](Socket& socket) {
      if (socket.stage() == Socket::Stage::kListening && libc::fcntl(fd, F_GETFD) == 0)
        socket.share(false);
    });
  }
}

bool has_started() { return Process::if_made() != nullptr; }

void finish_process() {
  Process* const process = Process::if_made();
  // From inside Weir, only a fault's handler can come here, and the thread may hold any lock.
  if (process == nullptr || is_inside() || !process->is_ours() || !process->begin_exit()) return;
  close_sockets_for_exit();

  // Signals may come meanwhile. If a handler exits, that ends the wait.
  const Time start = now();
  if (!process->service().wait_for_chores(start, start + Relay::kTimeToClaim)) {
    settings::log("staying to relay connections that other processes use");
    posix::close_range(0, ~0U, 0);  // Nobody should wait for this process's pipes or ports.
    process->service().wait_for_chores(start, kNever);
  }
  {
    const Inside inside;
    process->service().stop();
  }
  process->finish();
}

}  // namespace weir::posix
