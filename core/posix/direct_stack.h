#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "core/posix/host.h"
#include "core/socket/progress.h"

namespace weir::posix {

// The transports and the two threads that a process's direct sockets share.
class DirectStack {
 public:
  explicit DirectStack(transport::Runtime& runtime) : runtime_(runtime) {}

  // The first call makes it, which opens nothing yet.
  sockets::Progress& progress();
  [[nodiscard]] bool is_open() const { return open_ != nullptr; }

  // Drains and closes every connection. That may take minutes, so unless the caller is inside Weir,
  // signal handlers run meanwhile.
  void finish();

  // The same, and what comes next opens the devices anew. No other thread may be using it.
  void close();

  void before_fork();
  void after_fork_in_parent();
  void after_fork_in_child();

 private:
  struct Parts {
    explicit Parts(transport::Runtime& runtime);

    const std::vector<std::unique_ptr<HostTransport>> transports;
    sockets::Progress progress;
  };

  transport::Runtime& runtime_;
  std::mutex mutex_;
  std::unique_ptr<Parts> parts_;
  std::atomic<Parts*> open_ = nullptr;
};

}  // namespace weir::posix
