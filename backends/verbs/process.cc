#include <pthread.h>

#include <atomic>
#include <optional>

#include "backends/linux/lost_bytes.h"
#include "backends/linux/runtime.h"
#include "backends/linux/status/directory.h"
#include "backends/shm/transport.h"
#include "backends/verbs/transport.h"
#include "core/socket/progress.h"
#include "weir/verbs.h"

namespace weir::verbs {
namespace {

struct Backend {
  os::Runtime runtime;
  Transport transport;
  shm::Transport loopback;
  status::Directory directory;
  sockets::Progress progress{
      {&transport, &loopback}, runtime, {.spin = os::suitable_spin()}, &directory};
  Backend* parents = nullptr;  // Only so that a leak checker finds it.
};

class Process;
std::atomic<Process*> made = nullptr;

// Never destroyed: other threads, and the destructors of statics, may use sockets during exit.
class Process {
 public:
  static Process& instance() {
    static auto* const process = new Process;
    return *process;
  }

  Stack& stack() { return *stack_; }
  void finish() { os::report_lost_bytes(backend_->progress.finish()); }

 private:
  Process() {
    start_afresh();
    made = this;
    pthread_atfork([] { instance().before_fork(); }, [] { instance().after_fork_in_parent(); },
                   [] { instance().leave_parent(); });
  }

  void before_fork() {
    backend_->transport.before_fork();
    backend_->loopback.before_fork();
  }

  void after_fork_in_parent() {
    backend_->loopback.after_fork_in_parent();
    backend_->transport.after_fork_in_parent();
  }

  // The parent's threads are gone, perhaps from the middle of a change, and its queues are still in
  // use. So its objects are neither used nor destroyed.
  void leave_parent() {
    backend_->progress.abandon();
    backend_->transport.after_fork_in_child();
    backend_->loopback.after_fork_in_child();
    backend_->runtime.after_fork_in_child();
    start_afresh();
  }

  void start_afresh() {
    Backend* const parents = backend_;
    backend_ = new Backend;
    backend_->parents = parents;
    stack_.emplace(backend_->progress);  // In place, for references taken before a fork.
  }

  Backend* backend_ = nullptr;
  std::optional<Stack> stack_;
};

// This runs after the program's exit handlers and the destructors of its statics, which may send.
[[gnu::destructor]] void drain_at_exit() {
  if (Process* const process = made) process->finish();
}

}  // namespace

}  // namespace weir::verbs

weir::Stack& weir::verbs_stack() { return verbs::Process::instance().stack(); }
