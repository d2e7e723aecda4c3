#include "tools/posix/waiting.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "backends/linux/clock.h"
#include "core/socket/deadline.h"
#include "tools/posix/libc.h"
#include "tools/posix/process.h"

namespace weir::posix {

Time now() { return os::monotonic_now(); }

std::optional<Duration> to_duration(const timespec* timeout) {
  using std::chrono::seconds;
  if (timeout == nullptr) return kForever;
  if (timeout->tv_sec < 0 || timeout->tv_nsec < 0 || Duration(timeout->tv_nsec) >= seconds(1)) {
    return std::nullopt;
  }
  if (seconds(timeout->tv_sec) >= std::chrono::floor<seconds>(kForever)) return kForever;
  return seconds(timeout->tv_sec) + Duration(timeout->tv_nsec);
}

Patience::Patience(Duration timeout)
    : now_(posix::now()), deadline_(sockets::deadline_after(now_, timeout)) {
  spin_again();
}

Duration Patience::remaining() const {
  return deadline_ == kNever ? kForever : std::max(deadline_ - now_, Duration::zero());
}

void Patience::spin_again() {
  succeeded();
  spin_end_ = spin_ ? kNever : sockets::deadline_after(now_, spin_time());
}

void Patience::consult(std::shared_ptr<sockets::Endpoint> endpoint) {
  sockets::SpinAccount* const account = endpoint->begin_wait();
  if (account == nullptr) return;
  if (!spin_) {
    account_holder_ = std::move(endpoint);
    spin_.emplace(Process::get().progress().runtime(), spin_time(), now_);
    if (should_spin()) spin_end_ = kNever;
  }
  spin_->consult(account);
}

void Patience::turn() {
  update();
  if (spin_ && should_spin() && !has_run_out() && !spin_->turn(now_)) stop_spinning();
}

void Patience::succeeded() {
  if (!spin_) return;
  if (spin_->yields()) update();
  spin_->succeeded(now_);
}

void Changes::add() {
  ++count_;
  if (may_have_sleepers_ && may_have_sleepers_.exchange(false)) {
    libc::syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
}

bool Changes::sleep(std::uint32_t seen, Time deadline) {
  const timespec limit = os::to_timespec(deadline);
  long (*const call)(long, ...) = libc::syscall;
  const int saved_errno = errno;
  may_have_sleepers_ = true;

  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const long result = call(SYS_futex, &count_, FUTEX_WAIT_BITSET_PRIVATE, seen,
                           deadline == kNever ? nullptr : &limit, nullptr, FUTEX_BITSET_MATCH_ANY);
  pthread_setcanceltype(type, nullptr);
  return std::exchange(errno, saved_errno) != EINTR || result == 0;
}

Bell::Bell() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

// By syscall(), because read() and write() are cancellation points.
void Bell::ring() {
  const eventfd_t one = 1;
  is_ringing_ = true;
  if (fd_) libc::syscall(SYS_write, *fd_, &one, sizeof one);
}

void Bell::silence() {
  eventfd_t count = 0;
  const int saved_errno = errno;
  if (fd_) libc::syscall(SYS_read, *fd_, &count, sizeof count);
  is_ringing_ = false;
  errno = saved_errno;
}

void Bell::wake() {
  if (!is_ringing_) ring();
}

}  // namespace weir::posix
