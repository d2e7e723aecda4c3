#include "core/posix/waiting.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "backends/linux/clock.h"
#include "backends/linux/runtime.h"
#include "core/posix/libc.h"
#include "core/posix/process.h"
#include "core/settings/settings.h"
#include "core/socket/deadline.h"

namespace weir::posix {

using namespace std::chrono_literals;

Time now() { return os::monotonic_now(); }

Duration spin_time() {
  static const Duration kSpin = settings::current().spin.value_or(os::suitable_spin());
  return kSpin;
}

std::optional<Duration> to_duration(const timespec* timeout) {
  using std::chrono::seconds;
  if (timeout == nullptr) return kForever;
  if (timeout->tv_sec < 0 || timeout->tv_nsec < 0 || Duration(timeout->tv_nsec) >= 1s) {
    return std::nullopt;
  }
  if (seconds(timeout->tv_sec) >= std::chrono::floor<seconds>(kForever)) return kForever;
  return seconds(timeout->tv_sec) + Duration(timeout->tv_nsec);
}

Wait::Wait(Duration timeout) : now_(posix::now()) {
  set_timeout(timeout);
  spin_again();
}

void Wait::set_timeout(Duration timeout) { deadline_ = sockets::deadline_after(now_, timeout); }

Duration Wait::remaining() const {
  return deadline_ == kNever ? kForever : std::max(deadline_ - now_, Duration::zero());
}

void Wait::spin_again() {
  succeeded();
  spin_end_ = spin_ ? kNever : sockets::deadline_after(now_, spin_time());
}

void Wait::consult(std::shared_ptr<sockets::SpinAccount> account) {
  sockets::SpinAccount* const consulted = account.get();
  if (!spin_) {
    account_ = std::move(account);
    spin_.emplace(Process::get().runtime(), spin_time(), now_);
    if (should_spin()) spin_end_ = kNever;
  }
  spin_->consult(consulted);
}

void Wait::turn() {
  update();
  if (spin_ && should_spin() && !has_run_out() && !spin_->turn(now_)) stop_spinning();
}

void Wait::succeeded() {
  if (!spin_) return;
  if (spin_->yields()) update();
  spin_->succeeded(now_);
}

long sleep_in_kernel(Duration timeout, const Interruptions& interruptions, const sigset_t* mask,
                     const std::function<long(timespec*)>& call) {
  this_thread.sleep_limit = os::to_timespec(std::min<Duration>(timeout, 24h));
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (interruptions.any_outside(mask)) return -EINTR;
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const long result = call(&this_thread.sleep_limit);
  pthread_setcanceltype(type, nullptr);
  return result;
}

bool poll_until(Duration timeout, const std::function<bool()>& is_done) {
  const Time start = now();
  while (!is_done()) {
    const Duration waited = now() - start;
    if (waited >= timeout) return false;
    if (waited < spin_time()) continue;
    const timespec pause = os::to_timespec(std::min<Duration>(waited / 4, 1ms));
    system_call(SYS_nanosleep, &pause, nullptr);
  }
  return true;
}

void ThreadWakeup::wake() {
  ++word_;
  system_call(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, 1);
}

long ThreadWakeup::sleep(Duration timeout, const Interruptions& interruptions) {
  const bool is_timed = timeout != kForever;
  const auto call = [this, is_timed](timespec* limit) {
    return system_call(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, seen_, is_timed ? limit : nullptr);
  };
  return sleep_in_kernel(timeout, interruptions, nullptr, std::cref(call)) == -EINTR ? -EINTR : 0;
}

WakeupDescriptor::WakeupDescriptor()
    : fd_(static_cast<int>(system_call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK))) {}

void WakeupDescriptor::wake() {
  const eventfd_t one = 1;
  if (!is_readable_.exchange(true) && fd_) system_call(SYS_write, *fd_, &one, sizeof one);
}

// A wake() between the two steps wrote nothing, so the caller polls afterwards.
void WakeupDescriptor::clear() {
  eventfd_t count = 0;
  if (system_call(SYS_read, *fd_, &count, sizeof count) > 0) is_readable_ = false;
}

}  // namespace weir::posix
