// What a process has one of. A forked child leaves its parent's alone, and starts afresh.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "backends/shm/transport.h"
#include "backends/verbs/transport.h"
#include "core/socket/progress.h"
#include "tools/posix/fallbacks.h"
#include "tools/posix/service.h"
#include "tools/posix/waiting.h"

namespace weir::posix {

// Whether there is any point in tracking TCP sockets. Without an RDMA device there is none, unless
// the user asked for errors.
bool may_accelerate();

// See use_shared_memory().
bool uses_shared_memory();

// How long a call polls before it sleeps.
Duration spin_time();

// Whether any thread runs but the caller's and Weir's.
bool has_other_threads();

class Process {
 public:
  // Making it starts no thread and opens nothing. It is never destroyed, as a thread may outlive
  // main().
  static Process& get();
  static Process* if_made();

  // Leaves the old one as it is.
  static void start_afresh();

  // False in a child that was made behind Weir's back, as by clone().
  [[nodiscard]] bool is_ours() const;

  // After a change of credentials, threads that were already running cannot share a device.
  static void give_up_rdma();
  static Status check_rdma();

  // Drains and closes every connection. That may take minutes, so unless the caller is inside Weir,
  // signal handlers run meanwhile.
  void finish();

  // The same, but what comes next opens the devices anew.
  void close_devices();

  verbs::Transport& transport() { return rdma_->transport; }
  shm::Transport& loopback() { return rdma_->loopback; }
  sockets::Progress& progress() { return rdma_->progress; }
  Service& service() { return service_; }
  Fallbacks& fallbacks() { return fallbacks_; }

  // Some bells are kept for the next call that must sleep.
  std::unique_ptr<Bell> borrow_bell();
  void return_bell(std::unique_ptr<Bell> bell);

  // Once a thread has begun to exit, the calls of all others stand still, as if they were gone.
  [[nodiscard]] bool is_exiting_elsewhere() const;
  bool begin_exit();

  static int own_threads();

 private:
  class Runtime;

  struct Rdma {
    explicit Rdma(transport::Runtime& runtime);

    std::vector<transport::Transport*> in_use();

    verbs::Transport transport;
    shm::Transport loopback;
    sockets::Progress progress;
  };

  Process();

  const pid_t pid_;
  std::atomic<pid_t> exiting_thread_ = 0;
  std::unique_ptr<transport::Runtime> runtime_;
  std::unique_ptr<Rdma> rdma_;
  Service service_;
  Fallbacks fallbacks_;

  std::mutex bells_mutex_;
  std::vector<std::unique_ptr<Bell>> bells_;
};

}  // namespace weir::posix
