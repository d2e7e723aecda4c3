#include "core/posix/blocking.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <optional>

#include "core/posix/libc.h"
#include "core/posix/poll_set.h"

namespace weir::posix {
namespace {

using namespace std::chrono_literals;

// A call can want more than readiness says, as one that peeks for all does. It then only rests.
constexpr int kMostFalseAlarms = 4;
constexpr Duration kRest = 1ms;

// Only a sleep with a time-out is ended by a handler that has SA_RESTART.
constexpr Duration kLongest = 100 * 365 * 24h;

int rest(const Wait& wait, const Interruptions& interruptions) {
  const auto call = [](timespec* limit) { return system_call(SYS_nanosleep, limit, nullptr); };
  const long result =
      sleep_in_kernel(std::min(kRest, wait.remaining()), interruptions, nullptr, call);
  return result < 0 ? static_cast<int>(result) : 1;
}

// libc has signals of its own, which restart every call.
bool is_libcs_signal(const Interruptions& interruptions) {
  return has_trampolines() && !interruptions.any();
}

Duration timeout_of(const BlockingCall& call) {
  const WaitOptions options = call.socket.wait_options();
  if ((call.flags & MSG_DONTWAIT) != 0 || options.is_nonblocking) return Duration::zero();
  return call.events == kWritable ? options.send_timeout : options.receive_timeout;
}

// For a socket that has become the kernel's in the middle of a call. The kernel's own call would
// start the time-out again, and would take an error that belongs to the next call.
Answer finish_in_kernel(const BlockingCall& call, Wait& wait, const Interruptions& interruptions) {
  const bool sends = call.events == kWritable;
  const WaitOptions options = call.socket.wait_options();
  const auto has_enough = [&] {
    if (call.moved() == 0) return false;
    const std::size_t size = call.pieces->done() + call.pieces->remaining();
    return call.pieces->done() >= (sends ? size : options.enough(size, call.flags));
  };
  if (has_enough()) return call.moved();
  pollfd entry{call.socket.number(), static_cast<short>(call.events), 0};
  const auto poll = [&](timespec* limit) { return system_call(SYS_ppoll, &entry, 1, limit, 0, 0); };
  for (;; wait.update()) {
    const long ready = sleep_in_kernel(wait.remaining(), interruptions, nullptr, std::cref(poll));
    if (ready < 0 ? is_libcs_signal(interruptions) : ready == 0 && !wait.has_run_out()) continue;
    if (ready <= 0) return call.moved() != 0 ? call.moved() : ready == 0 ? -EAGAIN : -EINTR;
    if (call.moved() == 0) return kAskKernel;

    int unread = 0;
    if (!sends) system_call(SYS_ioctl, entry.fd, FIONREAD, &unread);
    if ((entry.revents & POLLERR) != 0 && unread == 0) return call.moved();
    const Bytes piece = call.pieces->front();
    const long count = system_call(sends ? SYS_sendto : SYS_recvfrom, entry.fd, piece.data(),
                                   piece.size(), call.flags | MSG_DONTWAIT | MSG_NOSIGNAL, 0, 0);
    if (count > 0) call.pieces->advance(static_cast<std::size_t>(count));
    if ((count <= 0 && count != -EAGAIN) || has_enough()) return call.moved();
  }
}

}  // namespace

Answer wait_and_retry(const BlockingCall& call, Interruptions& interruptions,
                      const std::function<Answer()>& attempt) {
  const Duration timeout = timeout_of(call);
  if (timeout == Duration::zero()) return call.moved() != 0 ? call.moved() : -EAGAIN;

  // A socket that has moved bytes, or has a time-out, ends its call at any signal.
  const auto may_restart = [&] { return call.moved() == 0 && timeout == kForever; };
  Wait wait(timeout);
  bool is_timed = timeout != kForever;
  pollfd entry{-1, static_cast<short>(call.events), 0};
  std::optional<PollSet> set;
  for (int false_alarms = 0;;) {
    if (call.moved() != 0 && !std::exchange(is_timed, true)) wait.set_timeout(kLongest);
    if (!set) set.emplace(call.socket, entry);
    const int ready = false_alarms < kMostFalseAlarms ? set->wait(wait, interruptions, nullptr)
                                                      : rest(wait, interruptions);
    if (ready == -EINTR) {
      if (is_libcs_signal(interruptions) || (may_restart() && interruptions.ask_for_restart()))
        continue;
      return call.moved() != 0 ? call.moved() : -EINTR;
    }
    const ssize_t moved_before = call.moved();
    const Answer answer = attempt();
    if (answer ? *answer != -EAGAIN : may_restart()) return answer;
    wait.update();
    if (!answer) {
      set.reset();
      const KernelCall in_kernel(call.socket.paths().kernel,
                                 call.events == kWritable ? Direction::kOutput : Direction::kInput);
      if (call.socket.side() != Side::kBoth) return finish_in_kernel(call, wait, interruptions);
    }
    if (wait.has_run_out()) return call.moved() != 0 ? call.moved() : -EAGAIN;
    false_alarms = call.moved() != moved_before ? 0 : false_alarms % kMostFalseAlarms + 1;
    if (false_alarms == 0) wait.spin_again();
  }
}

}  // namespace weir::posix
