// A child keeps its parent's files, and none of its threads, devices or private descriptors.
#include <pthread.h>

#include <vector>

#include "core/posix/life_cycle.h"
#include "core/posix/own_threads.h"
#include "core/posix/process.h"
#include "core/posix/signals.h"
#include "core/posix/table.h"
#include "core/posix/tcp_socket.h"

namespace weir::posix {
namespace {

// What a thread holds while it forks: enough that the child finds every file in a settled state.
struct Fork {
  Inside inside;
  Process* process = nullptr;
  std::vector<table::Reference> files;
};

// The table's lock guards it.
constinit Fork* current_fork = nullptr;

void before_fork() {
  auto* const fork = new Fork;
  table::stop_growth_for_fork();
  fork->process = Process::if_made();
  if (fork->process != nullptr) fork->process->bypass_thread().before_fork();

  fork->files = table::all_files();
  Holders::Cells cells(fork->files.size());
  for (const table::Reference& file : fork->files) {
    auto* const socket = file.as<TcpSocket>();
    socket != nullptr ? socket->before_fork(cells) : file->before_fork();
  }
  if (fork->process != nullptr) fork->process->direct().before_fork();
  table::before_fork();
  current_fork = fork;
}

void after_fork_in_parent() {
  const std::unique_ptr<Fork> fork(current_fork);
  table::after_fork_in_parent();
  if (fork->process != nullptr) fork->process->direct().after_fork_in_parent();
  for (const table::Reference& file : fork->files) file->after_fork_in_parent();
  if (fork->process != nullptr) fork->process->bypass_thread().after_fork_in_parent();
}

void after_fork_in_child(bool may_start_threads) {
  const std::unique_ptr<Fork> fork(current_fork);
  ++forks_behind;
  Process::note_own_id();
  table::after_fork_in_child();
  forget_own_threads_in_child();
  if (fork->process != nullptr) fork->process->direct().after_fork_in_child();
  if (Process::if_made() != nullptr) Process::start_afresh(may_start_threads);
  for (const table::Reference& file : fork->files) file->after_fork_in_child();
  if (fork->process != nullptr) fork->process->bypass_thread().after_fork_in_child();
}

[[gnu::constructor]] void start() {
  Process::note_own_id();
  install_fork_handlers();
}

}  // namespace

void install_fork_handlers() {
  if (static std::atomic_flag are_installed; are_installed.test_and_set()) return;
  pthread_atfork(before_fork, after_fork_in_parent, [] { after_fork_in_child(true); });
}

long fork_without_handlers(const std::function<long()>& fork) {
  before_fork();
  const long result = fork();
  const int error = errno;
  result == 0 ? on_cloned_child() : after_fork_in_parent();
  errno = error;
  return result;
}

// libc has not made malloc() safe there.
void on_cloned_child() { after_fork_in_child(false); }

}  // namespace weir::posix
