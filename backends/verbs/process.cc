#include "backends/verbs/process.h"

#include <pthread.h>

#include <cstdlib>
#include <optional>

#include "backends/linux/runtime.h"
#include "backends/linux/status/directory.h"
#include "backends/verbs/transport.h"
#include "weir/verbs.h"

namespace weir::verbs {
namespace {

struct Backend {
  os::Runtime runtime;
  Transport transport;
  status::Directory directory;
  sockets::Progress progress{transport, runtime, {.spin = os::suitable_spin()}, &directory};
  Backend* parents = nullptr;  // Only so that a leak checker finds it.
};

// Never destroyed: other threads, and the destructors of statics, may use sockets during exit.
class Process {
 public:
  static Process& instance() {
    static auto* const process = new Process;
    return *process;
  }

  Stack& stack() { return *stack_; }
  sockets::Progress& progress() { return backend_->progress; }

 private:
  Process() {
    start_afresh();
    std::atexit([] { instance().progress().finish(); });
    pthread_atfork([] { instance().backend_->transport.before_fork(); },
                   [] { instance().backend_->transport.after_fork_in_parent(); },
                   [] { instance().leave_parent(); });
  }

  // The parent's threads are gone, perhaps from the middle of a change, and its queues are still in
  // use. So its objects are neither used nor destroyed.
  void leave_parent() {
    backend_->progress.abandon();
    backend_->transport.after_fork_in_child();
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

}  // namespace

sockets::Progress& process_progress() { return Process::instance().progress(); }

}  // namespace weir::verbs

weir::Stack& weir::verbs_stack() { return verbs::Process::instance().stack(); }
