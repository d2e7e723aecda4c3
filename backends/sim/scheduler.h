#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/sim/fiber.h"
#include "core/transport/runtime.h"
#include "sim/containers.h"
#include "sim/environment.h"
#include "sim/kernel.h"

namespace weir::sim {

// Unwinds a task whose host was killed.
struct Killed {};

// A time too distant for the model's clock becomes kNoTime.
Picoseconds to_picoseconds(transport::Time time);

inline transport::Time to_time(Picoseconds time) { return transport::Time(time / kNanosecond); }

struct Thread;
using WaitList = std::vector<Thread*>;

// By time, and then by the order in which they were set.
using WakeUps = std::map<std::pair<Picoseconds, std::uint64_t>, Thread*>;

// A task of a simulated host. Each has a CPU to itself.
struct Thread {
  std::uint64_t id = 0;
  HostId host = 0;
  std::string name;
  bool is_awaited = false;  // By Scheduler::run().
  bool is_killed = false;
  bool has_ended = false;
  std::optional<Fiber> fiber;
  WaitList joiners;

  Picoseconds debt = 0;  // CPU time that it has used, but that has not yet passed.
  std::uint32_t idle_pauses = 0;

  // Its wait.
  const char* reason = "to start";
  WaitList* list = nullptr;
  bool is_killable = false;
  bool was_notified = false;
  bool woke_for_nothing = false;
  std::optional<WakeUps::iterator> wake_up;
  WakeUps::node_type spare_node;  // So that waiting does not allocate.
};

// Runs the tasks of all hosts, one at a time, from a process of the kernel.
class Scheduler {
 public:
  enum class Until : std::uint8_t { kTasksEnd, kNothingLeft };
  enum class OnKill : std::uint8_t { kWake, kKeepWaiting };

  Scheduler(Environment& environment, Kernel& kernel);

  std::shared_ptr<Thread> spawn(HostId host, std::string name, bool is_awaited,
                                std::function<void()> body);
  void at(Picoseconds time, std::function<void()> action);

  // kStopped means that the awaited tasks have ended. Throws what a task or an action threw.
  Kernel::End run(Until until, Picoseconds deadline);

  void kill(HostId host);
  void unwind();  // Ends the killed tasks, in no simulated time.

  // The running task. Code outside any task counts as one, whose waits run the kernel.
  [[nodiscard]] Thread& current() { return *current_; }

  // Sleeps until the deadline, or until `list` is notified, which it returns. It never throws.
  bool wait(WaitList* list, Picoseconds deadline, const char* reason, OnKill on_kill);
  void notify(Thread& thread, Picoseconds latency);
  void notify_all(WaitList& list, Picoseconds latency) {
    while (!list.empty()) notify(*list.front(), latency);
  }

  // Throws Killed if the task is killed. If it is unwinding already, this returns true instead.
  bool check_killed();

  // Uses CPU time. Other tasks may run, but only once at least `slack` is owed.
  void spend(Picoseconds time, Picoseconds slack) {
    current_->debt += time;
    if (current_->debt >= slack) pay_debt();
  }

  // The running task's own time: its debt has passed for it.
  [[nodiscard]] Picoseconds task_time() const { return environment_.now() + current_->debt; }

  // As spend(), and a trace shows it.
  void work(const char* stage, Picoseconds time, Picoseconds slack,
            RequestTag request = kNoRequest) {
    trace(*current_, stage, task_time(), time, request);
    spend(time, slack);
  }

  // Sleeps in a call of the kernel, such as a firmware command. It never throws, so a destructor
  // may call it. It takes no time outside a task, and ends at once if the task is killed.
  void block(const char* stage, Picoseconds time);

  void trace(const Thread& thread, const char* stage, Picoseconds start, Picoseconds time,
             RequestTag request) const {
    if (environment_.is_tracing()) [[unlikely]] {
      if (&thread == &outside_) return;
      environment_.trace({thread.host, Track::kCpu, Span::Kind::kBusy, stage, start, start + time,
                          request, 0, thread.name});
    }
  }

  void maybe_preempt() {
    if (may_preempt_ && environment_.chooses(&Adversity::preempt_task)) preempt();
  }

  template <typename Call>
  void without_preemption(Call call) {
    may_preempt_ = false;
    call();
    may_preempt_ = true;
  }

  [[nodiscard]] const std::map<std::uint64_t, std::shared_ptr<Thread>>& threads() const {
    return threads_;
  }
  [[nodiscard]] Picoseconds last_activity() const { return last_activity_; }

 private:
  Picoseconds step();
  void resume(Thread& thread);
  void wait_outside();
  void schedule(Thread& thread, Picoseconds time);
  Thread& take_first();
  void pay_debt();
  void preempt();
  void keep_exception();

  Environment& environment_;
  Kernel& kernel_;
  Alarm alarm_;

  std::map<std::uint64_t, std::shared_ptr<Thread>> threads_;
  Thread outside_;
  Thread* current_ = &outside_;
  WakeUps wake_ups_;
  Agenda<std::function<void()>> actions_;

  std::uint64_t next_id_ = 1;
  std::uint64_t next_order_ = 0;
  std::size_t awaited_ = 0;
  bool is_running_ = false;
  bool may_preempt_ = true;
  std::exception_ptr exception_;
  Picoseconds last_activity_ = 0;
};

}  // namespace weir::sim
