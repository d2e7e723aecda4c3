#include "backends/sim/runtime.h"

#include <algorithm>
#include <new>
#include <utility>

#include "backends/sim/pages.h"
#include "core/transport/assert.h"

namespace weir::sim {

using OnKill = Scheduler::OnKill;

// Tasks give way mostly while they hold a mutex, so it goes to the longest waiter. Otherwise a task
// that unlocks and locks again would starve the rest.
class Runtime::Mutex final : public transport::Mutex {
 public:
  explicit Mutex(Scheduler& scheduler) : transport::Mutex(kContended), scheduler_(scheduler) {}

  std::function<void()> before_release;

 private:
  void lock_slowly() override {
    scheduler_.maybe_preempt();
    if (std::exchange(locked_, true)) {
      scheduler_.wait(&waiters_, kNoTime, "for a mutex", OnKill::kKeepWaiting);
    }
  }

  void unlock_slowly() override {
    WEIR_ASSERT(locked_);
    if (before_release) [[unlikely]] {
      before_release();
    }
    locked_ = !waiters_.empty();
    if (locked_) scheduler_.notify(*waiters_.front(), 0);
    scheduler_.maybe_preempt();
  }

  Scheduler& scheduler_;
  WaitList waiters_;
  bool locked_ = false;
};

class Runtime::Condition final : public transport::Condition {
 public:
  explicit Condition(Runtime& runtime) : runtime_(runtime) {}

  transport::Wake wait(transport::Mutex& mutex, transport::Time deadline,
                       const char* reason) override {
    Scheduler& scheduler = runtime_.scheduler_;
    Environment& environment = runtime_.environment_;
    const Picoseconds limit = to_picoseconds(deadline);
    // Never two in a row for a task, or a deadlock might never come to rest and be reported.
    bool& woke_for_nothing = scheduler.current().woke_for_nothing;
    const Picoseconds end = !woke_for_nothing && environment.chooses(&Adversity::spurious_wake)
                                ? std::min(limit, environment.now() + environment.any_delay())
                                : limit;

    // Nothing may run between giving up the mutex and joining the waiters.
    scheduler.without_preemption([&] { mutex.unlock(); });
    const bool notified = scheduler.wait(&waiters_, end, reason, OnKill::kWake);
    mutex.lock();
    woke_for_nothing = !notified && end != limit;

    if (scheduler.check_killed()) return transport::Wake::kInterrupted;
    return notified || end != limit ? transport::Wake::kNotified : transport::Wake::kTimedOut;
  }

  void notify_all() override {
    runtime_.scheduler_.notify_all(waiters_, runtime_.environment_.profile().cpu.wake);
    runtime_.end_pauses();
  }

 private:
  Runtime& runtime_;
  WaitList waiters_;
};

class Runtime::Memory final : public transport::Memory {
 public:
  Memory(Runtime& runtime, std::size_t bytes) : runtime_(runtime), pages_(bytes) {
    runtime_.memory_bytes_ += bytes;
  }
  ~Memory() override { runtime_.memory_bytes_ -= pages_.bytes().size(); }

  [[nodiscard]] std::span<std::byte> bytes() const override { return pages_.bytes(); }

 private:
  Runtime& runtime_;
  Pages pages_;
};

class Runtime::Task final : public transport::Task {
 public:
  Task(Scheduler& scheduler, std::shared_ptr<Thread> thread)
      : scheduler_(scheduler), thread_(std::move(thread)) {}

  ~Task() override {
    if (thread_->has_ended) return;
    scheduler_.wait(&thread_->joiners, kNoTime, "for a task to end", OnKill::kKeepWaiting);
  }

 private:
  Scheduler& scheduler_;
  std::shared_ptr<Thread> thread_;
};

std::unique_ptr<transport::Mutex> Runtime::make_mutex() {
  return std::make_unique<Mutex>(scheduler_);
}

std::unique_ptr<transport::Condition> Runtime::make_condition() {
  return std::make_unique<Condition>(*this);
}

std::unique_ptr<transport::Memory> Runtime::allocate(std::size_t bytes) {
  if (bytes > memory_limit_ - memory_bytes_) return nullptr;
  try {
    return std::make_unique<Memory>(*this, bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

std::unique_ptr<transport::Task> Runtime::spawn(const char* name, std::function<void()> body) {
  return std::make_unique<Task>(scheduler_, scheduler_.spawn(host_, name, false, std::move(body)));
}

void Runtime::watch(transport::Mutex& mutex, std::uint64_t connection, const Look& look) {
  if (!environment_.observer().level) return;
  static_cast<Mutex&>(mutex).before_release = [this, connection, look] {
    const std::optional<transport::StreamLevels> levels = look();
    if (!levels) return;
    const auto report = [&](const char* name, std::uint32_t value) {
      environment_.observer().level({host_, "endpoint", connection, name, task_time(), value});
    };
    report("credits", levels->credits);
    report("send ring bytes", levels->unsent_bytes);
    report("receive ring bytes", levels->unread_bytes);
  };
}

// One turn stands for many, and for more the longer a task has found nothing to do. That loses no
// precision, because a completion ends it at once.
void Runtime::pause() {
  constexpr Picoseconds kFirstTurn = 250 * kNanosecond;
  constexpr std::uint32_t kMostGrowths = 3;

  Thread& thread = scheduler_.current();
  const Picoseconds turn = kFirstTurn << (2 * thread.idle_pauses);
  thread.idle_pauses = std::min(thread.idle_pauses + 1, kMostGrowths);
  scheduler_.wait(&pausing_, environment_.now() + turn, "in a spin", OnKill::kWake);
  scheduler_.check_killed();
}

void Runtime::charge(std::size_t copied_bytes) {
  const Profile::Cpu& cpu = environment_.profile().cpu;
  if (copied_bytes != 0) scheduler_.current().idle_pauses = 0;
  scheduler_.work("socket call", cpu.socket_call, kNoTime);
  scheduler_.work("copy", copy_rate_.time_for(copied_bytes), kMicrosecond);
}

}  // namespace weir::sim
