// What a process has one of. A forked child leaves its parent's alone, and starts afresh.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "core/posix/bypass_thread.h"
#include "core/posix/calls.h"
#include "core/posix/direct_stack.h"
#include "core/posix/waiting.h"

namespace weir::posix {

// Whether a new socket or epoll set of the caller's becomes one of Weir's files.
bool may_track(Face face);

// For threads that must sleep on descriptors. Some are kept while there is a use for them.
class WakeupPool {
 public:
  std::unique_ptr<WakeupDescriptor> borrow();
  void give_back(std::unique_ptr<WakeupDescriptor> descriptor);
  void clear();

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<WakeupDescriptor>> spare_;
};

class Process {
 public:
  // Making it starts no thread and opens nothing. It is never destroyed, as a thread may outlive
  // main().
  static Process& get();
  static Process* if_made();

  // In a forked child. Only one that libc's fork() made may start a thread.
  static void start_afresh(bool may_start_threads);

  // At the start, and in a forked child.
  static void note_own_id();

  // False in a child that shares this process's memory, or that was made behind Weir's back.
  static bool is_current();

  // For good, and for its children too.
  static void forbid_bypasses(const Error& reason);
  [[nodiscard]] Status may_bypass() const;

  // From now on Weir makes no system call that the program has not asked for, if it can help it.
  static void stop_tracking();

  // After a change of credentials, threads that were already running cannot share a device.
  void give_up_rdma() { has_given_up_rdma_ = true; }
  [[nodiscard]] Status may_use_rdma() const;

  transport::Runtime& runtime() { return *runtime_; }
  BypassThread& bypass_thread() { return bypass_thread_; }
  DirectStack& direct() { return direct_; }
  WakeupPool& wakeups() { return wakeups_; }

 private:
  explicit Process(bool may_start_threads);

  const bool may_start_threads_;
  std::atomic<bool> has_given_up_rdma_ = false;
  const std::unique_ptr<transport::Runtime> runtime_;
  BypassThread bypass_thread_;
  DirectStack direct_;
  WakeupPool wakeups_;
};

}  // namespace weir::posix
