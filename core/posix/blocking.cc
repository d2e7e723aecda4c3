#include "core/posix/blocking.h"

#include <sys/syscall.h>

#include <algorithm>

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

}  // namespace

Answer wait_and_retry(Socket& socket, std::uint32_t events, Duration timeout,
                      const Pieces* progress, Interruptions& interruptions,
                      const std::function<Answer()>& attempt) {
  const auto moved = [progress] {
    return progress != nullptr ? static_cast<ssize_t>(progress->done()) : 0;
  };
  if (timeout == Duration::zero()) return moved() != 0 ? moved() : -EAGAIN;

  // A socket that has moved bytes, or has a time-out, ends its call at any signal.
  const auto may_restart = [&] { return moved() == 0 && timeout == kForever; };
  Wait wait(timeout);
  bool is_timed = timeout != kForever;
  pollfd entry{-1, static_cast<short>(events), 0};
  PollSet set(socket, entry);
  for (int false_alarms = 0;;) {
    if (moved() != 0 && !std::exchange(is_timed, true)) wait = Wait(kLongest);
    const int ready = false_alarms < kMostFalseAlarms ? set.wait(wait, interruptions, nullptr)
                                                      : rest(wait, interruptions);
    if (ready == -EINTR) {
      // libc has signals of its own, which restart every call.
      const bool is_libcs = has_trampolines() && !interruptions.any();
      if (is_libcs || (may_restart() && interruptions.ask_for_restart())) continue;
      return moved() != 0 ? moved() : -EINTR;
    }
    const ssize_t moved_before = moved();
    if (const Answer answer = attempt(); answer != -EAGAIN) return answer;
    wait.update();
    if (wait.has_run_out()) return moved() != 0 ? moved() : -EAGAIN;
    false_alarms = moved() != moved_before ? 0 : false_alarms % kMostFalseAlarms + 1;
    if (false_alarms == 0) wait.spin_again();
  }
}

Answer send_blocking(Socket& socket, Pieces& pieces, int flags) {
  return persist(socket, kWritable, (flags & MSG_DONTWAIT) == 0, &pieces,
                 [&] { return socket.send(pieces, flags); });
}

Answer receive_blocking(Socket& socket, Pieces& pieces, int flags) {
  return persist(socket, kReadable, (flags & MSG_DONTWAIT) == 0, &pieces,
                 [&] { return socket.receive(pieces, flags); });
}

}  // namespace weir::posix
