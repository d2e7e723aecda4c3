#include "backends/sim/scheduler.h"

#include <algorithm>
#include <stdexcept>

namespace weir::sim {
namespace {

constexpr Picoseconds kEndOfTime = Picoseconds{200} * 24 * 3600 * kSecond;

void leave_list(Thread& thread) {
  if (WaitList* list = std::exchange(thread.list, nullptr)) {
    list->erase(std::find(list->begin(), list->end(), &thread));
  }
}

}  // namespace

Picoseconds to_picoseconds(transport::Time time) {
  const auto nanoseconds = static_cast<Picoseconds>(std::max(time, transport::Time(0)).count());
  return nanoseconds < kEndOfTime / kNanosecond ? nanoseconds * kNanosecond : kNoTime;
}

Scheduler::Scheduler(Environment& environment, Kernel& kernel)
    : environment_(environment),
      kernel_(kernel),
      alarm_("cpus", environment, [this] { return step(); }) {}

std::shared_ptr<Thread> Scheduler::spawn(HostId host, std::string name, bool is_awaited,
                                         std::function<void()> body) {
  auto thread = std::make_shared<Thread>();
  thread->id = next_id_++;
  thread->host = host;
  thread->name = std::move(name);
  thread->is_awaited = is_awaited;
  thread->is_killed = current_->is_killed;
  thread->fiber.emplace([this, body = std::move(body)] {
    try {
      if (!current_->is_killed) body();
    } catch (...) {
      if (!current_->is_killed) keep_exception();
    }
  });
  awaited_ += is_awaited ? 1 : 0;
  threads_.emplace(thread->id, thread);
  schedule(*thread, environment_.now() + environment_.delay(&Adversity::preempt_task));
  return thread;
}

void Scheduler::at(Picoseconds time, std::function<void()> action) {
  actions_.push(time, std::move(action));
  alarm_.wake_at(time);
}

Kernel::End Scheduler::run(Until until, Picoseconds deadline) {
  if (is_running_) throw std::logic_error("a simulation cannot be run from inside itself");
  Kernel::End end = Kernel::End::kStopped;
  while (end == Kernel::End::kStopped && !exception_ &&
         (awaited_ != 0 || until == Until::kNothingLeft)) {
    is_running_ = true;
    end = kernel_.run(std::min(deadline, kEndOfTime));
    is_running_ = false;
  }
  if (exception_) std::rethrow_exception(std::exchange(exception_, nullptr));
  return end;
}

void Scheduler::kill(HostId host) {
  for (const auto& entry : threads_) {
    Thread& thread = *entry.second;
    if (thread.host != host || std::exchange(thread.is_killed, true)) continue;
    if (thread.is_killable) schedule(thread, environment_.now());
  }
}

void Scheduler::unwind() {
  while (!wake_ups_.empty()) resume(take_first());
  // The rest wait for one another's mutexes, and can only be dropped.
  for (const auto& entry : threads_) {
    leave_list(*entry.second);
    entry.second->has_ended = true;
  }
  threads_.clear();
  awaited_ = 0;
  actions_ = {};
}

bool Scheduler::wait(WaitList* list, Picoseconds deadline, const char* reason, OnKill on_kill) {
  Thread& thread = *current_;
  if (on_kill == OnKill::kWake && thread.is_killed) return false;

  const Picoseconds start = environment_.now();
  thread.reason = reason;
  thread.is_killable = on_kill == OnKill::kWake;
  thread.was_notified = false;
  thread.list = list;
  if (list != nullptr) list->push_back(&thread);
  if (deadline != kNoTime) schedule(thread, std::max(deadline, start));

  if (&thread == &outside_) {
    wait_outside();
  } else {
    thread.fiber->suspend();
  }
  thread.is_killable = false;
  thread.debt -= std::min(thread.debt, environment_.now() - start);
  return thread.was_notified;
}

void Scheduler::block(const char* stage, Picoseconds time) {
  if (time == 0 || current_ == &outside_ || current_->is_killed) return;
  trace(*current_, stage, task_time(), time, kNoRequest);
  wait(nullptr, task_time() + time, "for its adapter", OnKill::kWake);
}

void Scheduler::wait_outside() {
  const bool in_action = std::exchange(is_running_, true);
  while (!in_action && (outside_.wake_up || outside_.list != nullptr) &&
         kernel_.run(kEndOfTime) == Kernel::End::kStopped) {
  }
  is_running_ = in_action;
  if (outside_.wake_up || outside_.list != nullptr) {
    leave_list(outside_);
    if (outside_.wake_up) wake_ups_.erase(*std::exchange(outside_.wake_up, std::nullopt));
    throw std::logic_error(
        fmt::format("code outside any task waits {}, and would for ever", outside_.reason));
  }
}

void Scheduler::notify(Thread& thread, Picoseconds latency) {
  leave_list(thread);
  thread.was_notified = true;
  trace(thread, "wake", environment_.now(), latency, kNoRequest);
  schedule(thread, environment_.now() + latency + environment_.delay(&Adversity::preempt_task));
}

bool Scheduler::check_killed() {
  if (current_->is_killed && std::uncaught_exceptions() == 0) throw Killed{};
  return current_->is_killed;
}

Picoseconds Scheduler::step() {
  const Picoseconds now = environment_.now();
  for (;;) {
    const Picoseconds next_wake_up = wake_ups_.empty() ? kNoTime : wake_ups_.begin()->first.first;
    const Picoseconds next = std::min(next_wake_up, actions_.next_due());
    if (next > now) return next;
    if (next_wake_up > now) {
      try {
        actions_.pop()();
      } catch (...) {
        keep_exception();
      }
    } else if (Thread& thread = take_first(); &thread == &outside_) {
      kernel_.stop();
    } else {
      environment_.record(thread.host, thread.id, 0);
      last_activity_ = now;
      resume(thread);
    }
  }
}

void Scheduler::resume(Thread& thread) {
  current_ = &thread;
  thread.fiber->resume();
  current_ = &outside_;
  if (!thread.fiber->has_returned()) return;

  environment_.log(thread.host, "task '{}' {}", thread.name, thread.is_killed ? "dies" : "ends");
  thread.fiber.reset();
  thread.has_ended = true;
  notify_all(thread.joiners, 0);
  if (thread.is_awaited && --awaited_ == 0 && is_running_) kernel_.stop();
  const std::uint64_t id = thread.id;
  threads_.erase(id);
}

// It keeps an earlier wake-up.
void Scheduler::schedule(Thread& thread, Picoseconds time) {
  const WakeUps::key_type key{time, next_order_++};
  if (thread.wake_up) {
    if ((*thread.wake_up)->first.first <= time) return;
    thread.spare_node = wake_ups_.extract(*thread.wake_up);
  }
  if (thread.spare_node) {
    thread.spare_node.key() = key;
    thread.wake_up = wake_ups_.insert(wake_ups_.begin(), std::move(thread.spare_node));
  } else {
    thread.wake_up = wake_ups_.emplace(key, &thread).first;
  }
  alarm_.wake_at(time);
}

Thread& Scheduler::take_first() {
  Thread& thread = *wake_ups_.begin()->second;
  thread.spare_node = wake_ups_.extract(wake_ups_.begin());
  thread.wake_up.reset();
  leave_list(thread);
  return thread;
}

void Scheduler::pay_debt() {
  const Picoseconds debt = std::exchange(current_->debt, 0);
  if (current_ == &outside_ && is_running_) return;  // An action takes no time.
  wait(nullptr, environment_.now() + debt, "for its CPU", OnKill::kKeepWaiting);
}

void Scheduler::preempt() {
  if (current_ == &outside_) return;
  wait(nullptr, environment_.now() + environment_.any_delay(), "for its CPU", OnKill::kKeepWaiting);
}

// An exception that left a process would end the kernel, and lose its type.
void Scheduler::keep_exception() {
  if (!exception_) exception_ = std::current_exception();
  if (is_running_) kernel_.stop();
}

}  // namespace weir::sim
