// Sending, receiving, and how a call on one socket waits.
#include <unistd.h>

#include "tools/posix/process.h"
#include "tools/posix/socket_waiting.h"

namespace weir::posix {

// One call's bytes stay together, also if the connection takes them in several steps.
template <typename Steps>
ssize_t Socket::without_interleaving(bool has_steps, Steps steps) {
  if (!has_steps) return steps();
  const Inside inside;
  lane->close();
  const ssize_t result = steps();
  update_lane();
  return result;
}

Answer Socket::send(Pieces& pieces, int flags) {
  if (stage_ == Stage::kTcp || stage_ == Stage::kRelayed) return kAskKernel;
  return persist(
      &SocketOptions::send_timeout, (flags & MSG_DONTWAIT) == 0, &pieces, [&]() -> Answer {
        if (stage_ == Stage::kDialing) advance_dial();
        if (!link_) return without_link(EPIPE);
        if ((flags & MSG_OOB) != 0) return -EOPNOTSUPP;
        return without_interleaving(pieces.are_many(), [&] { return link_->send(pieces); });
      });
}

Answer Socket::receive(Pieces& pieces, int flags) {
  if (stage_ == Stage::kTcp || stage_ == Stage::kRelayed) return kAskKernel;
  const std::size_t size = pieces.done() + pieces.remaining();
  return persist(
      &SocketOptions::receive_timeout, (flags & MSG_DONTWAIT) == 0, &pieces, [&]() -> Answer {
        if (stage_ == Stage::kDialing) advance_dial();
        if (!link_) return without_link(ENOTCONN);
        if ((flags & MSG_OOB) != 0) return -EINVAL;  // As when no urgent byte has come.

        const bool may_wait = (flags & MSG_DONTWAIT) == 0 && !is_nonblocking_;
        const std::size_t wanted = (flags & MSG_WAITALL) != 0 ? size : options_.low_water;
        const std::size_t enough = may_wait ? std::min(wanted, size) : 1;
        const bool discards = (flags & MSG_TRUNC) != 0;
        if ((flags & MSG_PEEK) != 0) return link_->peek(pieces, enough, discards);
        return without_interleaving(discards || pieces.are_many(),
                                    [&] { return link_->receive(pieces, enough, discards); });
      });
}

Answer Socket::wait_for_room(bool may_wait) {
  if (stage_ == Stage::kTcp || stage_ == Stage::kRelayed) return kAskKernel;
  return persist(&SocketOptions::send_timeout, may_wait, nullptr, [&]() -> Answer {
    if (stage_ == Stage::kDialing) advance_dial();
    if (!link_) return without_link(EPIPE);
    Pieces nothing({});
    if (const ssize_t failure = link_->send(nothing); failure < 0) return failure;
    if (const std::size_t room = link_->room()) return static_cast<ssize_t>(room);
    link_->note_short_send();
    return -EAGAIN;
  });
}

Answer Socket::without_link(int unconnected_error) {
  if (stage_ == Stage::kDialing) return -EAGAIN;
  return stage_ == Stage::kListening ? Answer(-unconnected_error) : kAskKernel;
}

Answer Socket::wait_and_retry(Duration timeout, const Pieces* progress,
                              const std::function<Answer()>& attempt) {
  const auto moved = [progress] {
    return progress != nullptr ? static_cast<ssize_t>(progress->done()) : 0;
  };
  Interruptions interruptions;
  Patience patience(timeout);
  begin_wait(patience);
  for (;; patience.turn()) {
    const ssize_t moved_before = moved();
    const std::uint32_t seen = changes_.count();
    Time wake_by = patience.deadline();
    bool sleeps = !patience.should_spin();
    {
      const BrieflyInside inside;
      const std::scoped_lock lock(mutex_);
      if (stage_ == Stage::kClosed) break;
      sleeps |= stage_ != Stage::kLinked;
      if (sleeps) look_locked({.will_sleep = true});
      if (const Answer answer = attempt(); answer != -EAGAIN) {
        patience.succeeded();
        return answer;
      }
      if (dial_) wake_by = std::min(wake_by, dial_->deadline);
    }
    if (patience.has_run_out()) return moved() != 0 ? moved() : -EAGAIN;

    // Bytes that were moved end the call at any signal, and only a deadline makes a futex do so.
    const bool may_restart = moved() == 0 && timeout == kForever;
    if (!may_restart) wake_by = std::min(wake_by, patience.now() + std::chrono::hours(1));
    bool was_interrupted = false;
    if (moved() != moved_before) {
      patience.spin_again();
    } else if (sleeps && !interruptions.any()) {
      was_interrupted = !changes_.sleep(seen, wake_by);
    }
    if ((was_interrupted || interruptions.any()) &&
        !(may_restart && interruptions.ask_for_restart())) {
      return moved() != 0 ? moved() : -EINTR;
    }
  }
  while (Process::get().is_exiting_elsewhere()) pause();
  return -EPIPE;
}

}  // namespace weir::posix
