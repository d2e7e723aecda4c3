#include "tools/posix/poll_set.h"

#include <algorithm>

#include "backends/linux/clock.h"
#include "tools/posix/answer.h"
#include "tools/posix/libc.h"
#include "tools/posix/on_jump.h"
#include "tools/posix/process.h"
#include "tools/posix/signals.h"
#include "tools/posix/socket.h"

namespace weir::posix {
namespace {

// How often to look if the process has no descriptor left for a bell.
constexpr Duration kBlindInterval = std::chrono::milliseconds(5);

// Such a socket needs no bell, which a process under seccomp may not be allowed to make.
bool is_left_to_kernel(const table::Reference& file) {
  const auto* const socket = file.as<Socket>();
  return socket != nullptr &&
         (socket->stage() == Socket::Stage::kRelayed || socket->stage() == Socket::Stage::kTcp);
}

}  // namespace

PollSet::PollSet(std::span<pollfd> entries) : entries_(entries) {
  const BrieflyInside inside;
  members_.reserve(entries.size());
  for_kernel_.reserve(entries.size() + 1);
  for_kernel_.assign(entries.begin(), entries.end());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    for_kernel_[i].revents = 0;
    table::Reference file = table::find(entries[i].fd);
    if (file) file->use();
    if (file && !is_left_to_kernel(file)) {
      members_.push_back({i, std::move(file)});
    } else {
      has_others_ |= entries[i].fd >= 0;
    }
  }
}

void PollSet::take_bell_down() {
  if (!bell_) return;
  const Inside inside;
  for (const Member& member : members_) member.file->remove_watcher(*bell_);
  Process::get().return_bell(std::move(bell_));
}

int PollSet::wait(Patience& patience, const sigset_t* mask) {
  const OnJump on_jump([this] {
    take_bell_down();
    members_.clear();
  });
  pthread_testcancel();
  const Interruptions interruptions;
  for (bool is_first = true;; is_first = false, patience.turn()) {
    const bool will_sleep = !patience.should_spin() && !patience.has_run_out();
    if (will_sleep && !bell_ && !members_.empty()) hang_bell();
    const Scan found = scan(will_sleep);
    if (!found.rewards_spinning) patience.stop_spinning();

    const bool sleeps = will_sleep && !found.any_is_ready;
    if (sleeps && interruptions.any_outside(mask)) return -EINTR;
    const bool is_last = !found.any_is_ready && patience.has_run_out();
    const bool sleeps_next = !found.any_is_ready && !patience.should_spin();
    if (sleeps || (is_last && (found.needs_kernel || mask != nullptr)) ||
        (found.needs_kernel && !sleeps_next && is_kernel_due(patience.now()))) {
      const int result = ask_kernel(sleeps ? patience.remaining() : Duration::zero(),
                                    found.any_is_ready ? nullptr : mask);
      if (result < 0 && !(result == -EINTR && found.any_is_ready)) return result;
      this_thread.poll_pace.note_quiet_look(patience.now(), found.any_is_ready);
      if (sleeps || result != 0) this_thread.poll_pace.start_over();
    }
    const int count = merge();
    if (count != 0) patience.succeeded();
    if (count != 0 || patience.has_run_out()) return count;
    if (!is_first) continue;
    for (const Member& member : members_) member.file->begin_wait(patience);
  }
}

PollSet::Scan PollSet::scan(bool will_sleep) {
  const BrieflyInside inside;
  Scan found{.needs_kernel = has_others_};
  for (Member& member : members_) {
    const pollfd& entry = entries_[member.index];
    if (member.file->kind() == File::Kind::kEpoll && bell_) member.file->use();
    const View view = member.file->look({will_sleep});
    const Side side = member.file->side();
    const bool is_kernels = side == Side::kKernel || side == Side::kBoth;
    member.events = view.events & (static_cast<std::uint16_t>(entry.events) | POLLERR | POLLHUP);
    for_kernel_[member.index] = {is_kernels ? entry.fd : -1, entry.events, 0};
    found.any_is_ready |= member.events != 0;
    found.needs_kernel |= is_kernels;
    found.rewards_spinning |= view.rewards_spinning;
  }
  return found;
}

// The pace holds only while the thread asks the kernel about the same things.
bool PollSet::is_kernel_due(Time now) const {
  constexpr std::uint64_t kPrime = 0x100'0000'01b3;
  std::uint64_t digest = 0;
  for (const pollfd& entry : std::span(for_kernel_).first(entries_.size())) {
    if (entry.fd < 0) continue;
    digest = (digest + static_cast<unsigned>(entry.fd)) * kPrime +
             static_cast<std::uint16_t>(entry.events);
  }
  if (std::exchange(this_thread.poll_digest, digest) != digest) this_thread.poll_pace = {};
  return this_thread.poll_pace.is_due(now);
}

void PollSet::hang_bell() {
  const Inside inside;
  bell_ = Process::get().borrow_bell();
  for (const Member& member : members_) member.file->add_watcher(*bell_);
  for_kernel_.push_back({bell_->fd(), POLLIN, 0});
}

int PollSet::ask_kernel(Duration timeout, const sigset_t* mask) {
  if (bell_ && bell_->fd() < 0) timeout = std::min(timeout, kBlindInterval);
  const timespec limit = os::to_timespec(timeout);
  const int result = from_libc(libc::ppoll(for_kernel_.data(), for_kernel_.size(),
                                           timeout == kForever ? nullptr : &limit, mask));
  if (bell_ && for_kernel_.back().revents != 0) bell_->silence();
  return result;
}

int PollSet::merge() {
  for (std::size_t i = 0; i < entries_.size(); ++i) entries_[i].revents = for_kernel_[i].revents;
  for (const Member& member : members_) {
    short& events = entries_[member.index].revents;
    events = static_cast<short>(events | static_cast<short>(member.events));
  }
  return static_cast<int>(
      std::ranges::count_if(entries_, [](const pollfd& entry) { return entry.revents != 0; }));
}

}  // namespace weir::posix
