#include "backends/linux/runtime.h"

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "backends/linux/clock.h"
#include "backends/linux/control_group.h"
#include "backends/linux/pages.h"

namespace weir::os {
namespace {

using transport::Time;
using transport::Wake;

// It spins first, because the progress thread's visits to a busy socket are shorter than a sleep.
// It has a cache line to itself, so that threads on different sockets share none.
class alignas(64) Mutex final : public transport::Mutex {
 public:
  Mutex() : transport::Mutex(kFree) {}

 private:
  void lock_slowly() override {
    constexpr int kSpins = 4000;  // A microsecond or two.
    for (int i = 0; i < kSpins; ++i) {
      if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
    }
    // It takes a holder that is preempted in the middle of unlock() to leave a sleeper to this.
    constexpr timespec kLongestSleep{.tv_sec = 0, .tv_nsec = 1'000'000};
    const int saved = errno;
    while (state_.exchange(kContended, std::memory_order_acquire) != kFree) {
      syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kContended, &kLongestSleep);
    }
    errno = saved;
  }

  void unlock_slowly() override {
    state_.store(kFree, std::memory_order_release);
    syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
  }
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
          prctl(PR_SET_TIMERSLACK, kTimerSlackNanoseconds);
          body();
        }) {}

 private:
  static constexpr std::size_t kMaxNameLength = 15;
  // The usual 50 us would be most of the time that a burst's last bytes are held.
  static constexpr unsigned long kTimerSlackNanoseconds = 1000;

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

class Memory final : public transport::Memory {
 public:
  explicit Memory(Pages pages) : pages_(std::move(pages)) {}

  [[nodiscard]] std::span<std::byte> bytes() const override {
    return {static_cast<std::byte*>(pages_.get()), pages_.get_deleter().bytes};
  }

 private:
  Pages pages_;
};

}  // namespace

class Runtime::Selector final : public transport::Selector {
 public:
  Selector(Runtime& runtime, int wake_descriptor)
      : runtime_(runtime), wake_descriptor_(wake_descriptor) {
    const std::scoped_lock lock(runtime_.mutex_);
    runtime_.wake_descriptors_.insert(wake_descriptor_);
  }
  Selector(const Selector&) = delete;
  Selector& operator=(const Selector&) = delete;

  ~Selector() override {
    const std::scoped_lock lock(runtime_.mutex_);
    runtime_.wake_descriptors_.erase(wake_descriptor_);
    close(wake_descriptor_);
  }

  void wait(std::vector<transport::Channel>& channels, Time deadline) override {
    watched_.clear();
    for (const int descriptor : channels) watched_.push_back({descriptor, POLLIN, 0});
    watched_.push_back({wake_descriptor_, POLLIN, 0});
    channels.clear();

    const Time now = monotonic_now();
    const timespec timeout = to_timespec(std::max(deadline, now) - now);
    const timespec* const limit = deadline == transport::kNever ? nullptr : &timeout;
    if (ppoll(watched_.data(), watched_.size(), limit, nullptr) <= 0) return;

    for (const pollfd& entry : std::span(watched_).first(watched_.size() - 1)) {
      if (entry.revents != 0) channels.push_back(entry.fd);
    }
    if (eventfd_t count = 0; watched_.back().revents != 0) {
      eventfd_read(wake_descriptor_, &count);
      // An interrupt() since the read wrote nothing, and ends this wait.
      is_interrupted_.exchange(false);
    }
  }

  // By syscall(), because a program's thread comes here, and write() is a cancellation point.
  void interrupt() override {
    const eventfd_t one = 1;
    if (!is_interrupted_.exchange(true)) syscall(SYS_write, wake_descriptor_, &one, sizeof one);
  }

 private:
  Runtime& runtime_;
  const int wake_descriptor_;                 // An eventfd.
  std::atomic<bool> is_interrupted_ = false;  // It saves all system calls but the first.
  std::vector<pollfd> watched_;
};

// A reading of the clock stands for the host's speed. The quickest of several was not interrupted.
transport::Duration suitable_spin() {
  using namespace std::chrono_literals;
  static constexpr int kReadings = 16;
  static constexpr int kReadingsToASpin = 2400;
  static const transport::Duration kSpin = [] {
    transport::Duration quickest = 1s;
    for (int round = 0; round < 8; ++round) {
      const Time start = monotonic_now();
      for (int i = 1; i < kReadings; ++i) monotonic_now();
      quickest = std::min(quickest, monotonic_now() - start);
    }
    return std::clamp<transport::Duration>(quickest * kReadingsToASpin / kReadings, 50us, 400us);
  }();
  return kSpin;
}

Time Runtime::now() { return monotonic_now(); }

std::unique_ptr<transport::Mutex> Runtime::make_mutex() { return std::make_unique<Mutex>(); }

std::unique_ptr<transport::Condition> Runtime::make_condition() {
  return std::make_unique<Condition>();
}

Result<std::unique_ptr<transport::Selector>> Runtime::make_selector() {
  const int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (descriptor < 0) {
    return Error{std::errc{errno},
                 "no file descriptor is left for Weir's threads; raise the limit with 'ulimit -n'"};
  }
  return {std::make_unique<Selector>(*this, place_ != nullptr ? place_(descriptor) : descriptor)};
}

std::unique_ptr<transport::Memory> Runtime::allocate(std::size_t bytes) {
  Pages pages = map_pages(bytes);
  return pages ? std::make_unique<Memory>(std::move(pages)) : nullptr;
}

// Read once, because a forked child may have a root in which its control group cannot be seen.
std::size_t Runtime::memory_limit() {
  static std::atomic<std::size_t> limit = 0;
  if (limit == 0) {
    const auto physical = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    limit = std::min(physical, control_group_memory_limit());
  }
  return limit;
}

std::unique_ptr<transport::Task> Runtime::spawn(const char* name, std::function<void()> body) {
  const AllSignalsBlocked blocked;
  try {
    return std::make_unique<Thread>(name, std::move(body));
  } catch (const std::system_error&) {
    return nullptr;
  }
}

// No pause instruction: a turn of the spin already takes a lock and polls, and a call that found
// nothing should just return.
void Runtime::pause() {}

void Runtime::yield() { sched_yield(); }

int Runtime::processor() { return sched_getcpu(); }

void Runtime::after_fork_in_child() {
  // If the fork caught another thread in a change, the child keeps idle descriptors until exec.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  for (const int descriptor : wake_descriptors_) close(descriptor);
}

}  // namespace weir::os
