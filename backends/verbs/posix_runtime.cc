#include "backends/verbs/posix_runtime.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <mutex>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "backends/verbs/clock.h"

namespace weir::verbs {
namespace {

using transport::Time;
using transport::Wake;

class Mutex final : public transport::Mutex {
 public:
  void lock() override { mutex_.lock(); }
  void unlock() override { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

// A bare futex, because pthread_cond_wait hides signals. The kernel treats it just as it does a
// socket: after a handler, a wait with a deadline fails, and one without obeys SA_RESTART.
class Condition final : public transport::Condition {
 public:
  Wake wait(transport::Mutex& mutex, Time deadline, const char* /*reason*/) override {
    const std::uint32_t seen = generation_.load(std::memory_order_relaxed);
    may_have_sleepers_ = true;
    const timespec limit = to_timespec(std::max(deadline, Time::zero()));

    mutex.unlock();
    const long result =
        syscall(SYS_futex, &generation_, FUTEX_WAIT_BITSET_PRIVATE, seen,
                deadline == transport::kNever ? nullptr : &limit, nullptr, FUTEX_BITSET_MATCH_ANY);
    const int error = result == 0 ? 0 : errno;
    mutex.lock();

    if (error == ETIMEDOUT) return Wake::kTimedOut;
    return error == EINTR ? Wake::kInterrupted : Wake::kNotified;
  }

  void notify_all() override {
    if (!std::exchange(may_have_sleepers_, false)) return;
    generation_.fetch_add(1, std::memory_order_relaxed);
    syscall(SYS_futex, &generation_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  // The waiters' mutex guards both. The kernel reads the first without it.
  std::atomic<std::uint32_t> generation_ = 0;
  bool may_have_sleepers_ = false;
};

class Thread final : public transport::Task {
 public:
  Thread(const char* name, std::function<void()> body)
      : thread_([title = std::string(name).substr(0, kMaxNameLength), body = std::move(body)] {
          pthread_setname_np(pthread_self(), title.c_str());
          body();
        }) {}

 private:
  static constexpr std::size_t kMaxNameLength = 15;

  std::jthread thread_;
};

// A new thread inherits the mask, so there is no moment at which it could take a signal.
class AllSignalsBlocked {
 public:
  AllSignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  ~AllSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

Time PosixRuntime::now() { return monotonic_now(); }

std::unique_ptr<transport::Mutex> PosixRuntime::make_mutex() { return std::make_unique<Mutex>(); }

std::unique_ptr<transport::Condition> PosixRuntime::make_condition() {
  return std::make_unique<Condition>();
}

std::unique_ptr<transport::Task> PosixRuntime::spawn(const char* name, std::function<void()> body) {
  const AllSignalsBlocked blocked;
  try {
    return std::make_unique<Thread>(name, std::move(body));
  } catch (const std::system_error&) {
    return nullptr;
  }
}

// No pause instruction: a turn of the spin already takes a lock and polls, and a call that found
// nothing should just return.
void PosixRuntime::pause() {}

}  // namespace weir::verbs
