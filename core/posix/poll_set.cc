#include "core/posix/poll_set.h"

#include <sys/syscall.h>

#include <algorithm>

#include "core/posix/libc.h"
#include "core/posix/process.h"
#include "core/transport/assert.h"

namespace weir::posix {
namespace {

// How often to look if the process has no descriptor left to be woken by.
constexpr Duration kBlindInterval = std::chrono::milliseconds(5);

std::uint32_t events_in(const pollfd& entry) { return static_cast<std::uint16_t>(entry.events); }

}  // namespace

// A wait for room alone does no harm there, as the kernel will have room.
bool KernelWaits::add(int fd, std::uint32_t events) {
  table::Description* const slot = table::peek(fd);
  if (!table::has_file(slot)) return true;
  KernelPath& path = slot->paths.kernel;
  if ((events & kReadable) == 0) return path.is_open();
  const BrieflyInside inside;
  path.enter(Direction::kInput);
  const bool is_open = path.is_open();
  is_open ? paths_.push_back(&path) : path.leave(Direction::kInput);
  return is_open;
}

void KernelWaits::clear() {
  const BrieflyInside inside;
  for (KernelPath* path : paths_) path->leave(Direction::kInput);
  paths_.clear();
}

PollSet::PollSet(std::span<pollfd> entries) : entries_(entries) {
  members_.reserve(entries.size());
  for_kernel_.reserve(2 * entries.size() + 1);
  for_kernel_.assign(entries.begin(), entries.end());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    for_kernel_[i].revents = 0;
    const bool is_kernels = kernel_waits_.add(entries[i].fd, events_in(entries[i]));
    if (table::Reference file = is_kernels ? table::Reference() : table::find(entries[i].fd)) {
      file->use();
      members_.push_back({i, &*file, std::move(file)});
    } else {
      has_others_ |= entries[i].fd >= 0;
    }
  }
  for_kernel_.resize(entries.size() + members_.size() + 1, {-1, POLLIN, 0});
}

PollSet::PollSet(File& file, pollfd& entry) : entries_(&entry, 1), is_one_call_(true) {
  members_.push_back({0, &file, {}});
  for_kernel_.resize(3, {-1, POLLIN, 0});
}

int PollSet::wait(Wait& wait, const Interruptions& interruptions, const sigset_t* mask) {
  const OnJump on_jump([this] {
    stop_watching();
    members_.clear();
    arena_.release();
  });
  pthread_testcancel();
  bool needs_kernel = true;
  for (bool is_first = true;; is_first = false, wait.turn()) {
    const bool will_sleep = !is_first && !wait.should_spin() && !wait.has_run_out();
    if (will_sleep) start_watching(needs_kernel);
    Scan found = scan(will_sleep);
    needs_kernel = found.needs_kernel;
    if (!found.rewards_spinning) wait.stop_spinning();

    const bool sleeps = will_sleep && !found.any_is_ready;
    const bool is_last = !found.any_is_ready && wait.has_run_out();
    const bool sleeps_next = !found.any_is_ready && !wait.should_spin();
    const bool is_due = !sleeps_next && !(is_one_call_ && found.any_is_ready) &&
                        (found.is_kernel_due || is_kernel_due(wait.now()));
    if (sleeps || (is_last && (needs_kernel || mask != nullptr)) || (needs_kernel && is_due)) {
      if (sleeps && needs_kernel && watcher_ == &thread_wakeup_) continue;
      timespec none{};
      const long result =
          sleeps ? sleep(wait.remaining(), interruptions, mask)
                 : system_call(SYS_ppoll, for_kernel_.data(), for_kernel_.size(), &none,
                               found.any_is_ready ? nullptr : mask, kKernelSignalSetBytes);
      if (result < 0 && !(result == -EINTR && found.any_is_ready)) return static_cast<int>(result);
      this_thread.poll_pace.note_quiet_look(wait.now(), found.any_is_ready || is_one_call_);
      if (result > 0 && has_others_) this_thread.poll_pace.start_over();
      if (sleeps) wait.update();
      if ((result > 0 && pass_on_kernel_events()) || sleeps) scan(false);
    }
    const int count = merge();
    if (count != 0) wait.succeeded();
    if (count != 0 || wait.has_run_out()) return count;
    if (interruptions.any_outside(mask)) return -EINTR;
    if (!is_first) continue;
    for (const Member& member : members_) member.file->begin_wait(wait);
  }
}

PollSet::Scan PollSet::scan(bool will_sleep) {
  const BrieflyInside inside;
  Scan found{.needs_kernel = has_others_};
  pollfd* doorbell = &for_kernel_[entries_.size()];
  for (Member& member : members_) poll_member(member, *doorbell++, will_sleep, found);
  return found;
}

void PollSet::poll_member(Member& member, pollfd& doorbell, bool will_sleep, Scan& found) {
  const pollfd& entry = entries_[member.index];
  pollfd& own = for_kernel_[member.index];
  File& file = *member.file;
  if (file.side() == Side::kKernel && !member.is_kernels) {
    if (is_one_call_) {
      member.events = events_in(entry);
      found.any_is_ready = true;
      return;
    }
    member.is_kernels =
        file.kind() != File::Kind::kTcpSocket || kernel_waits_.add(entry.fd, events_in(entry));
    if (member.is_kernels) own = {entry.fd, entry.events, 0};
  }
  if (member.is_kernels &&
      (file.side() == Side::kKernel || file.kind() == File::Kind::kTcpSocket)) {
    if (file.kind() == File::Kind::kEpoll && will_sleep) file.use();
    member.events = 0;
    doorbell.fd = -1;
    found.needs_kernel = has_others_ = true;
    return;
  }
  member.is_kernels = false;
  const std::uint32_t wanted = events_in(entry) | POLLERR | POLLHUP | POLLNVAL;
  const View view = file.poll({wanted, will_sleep, false, is_one_call_});
  const bool asks_kernel = file.side() == Side::kBoth || file.side() == Side::kKernel;
  member.events = view.events & wanted;
  own = {asks_kernel ? file.number() : -1, static_cast<short>(view.kernel_events), 0};
  doorbell.fd = view.doorbell;
  found.any_is_ready |= member.events != 0;
  found.needs_kernel |= asks_kernel;
  found.is_kernel_due |= view.is_kernel_due;
  found.rewards_spinning |= view.rewards_spinning;
}

// The pace holds only while the thread asks the kernel about the same descriptors of its own.
bool PollSet::is_kernel_due(Time now) const {
  if (!has_others_) return this_thread.poll_pace.is_due(now);
  constexpr std::uint64_t kPrime = 0x100'0000'01b3;
  std::uint64_t digest = 0;
  auto member = members_.begin();
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (member != members_.end() && member->index == i && !(member++)->is_kernels) continue;
    digest = (digest + static_cast<unsigned>(entries_[i].fd)) * kPrime + events_in(entries_[i]);
  }
  if (std::exchange(this_thread.poll_digest, digest) != digest) this_thread.poll_pace = {};
  return this_thread.poll_pace.is_due(now);
}

void PollSet::start_watching(bool needs_kernel) {
  thread_wakeup_.prepare();
  const bool needs_descriptor = needs_kernel || !is_one_call_;
  if (watcher_ != nullptr && (wakeup_descriptor_ || !needs_descriptor)) return;
  stop_watching();
  const Inside inside;
  watcher_ = &thread_wakeup_;
  if (needs_descriptor) {
    wakeup_descriptor_ = Process::get().wakeups().borrow();
    for_kernel_.back().fd = wakeup_descriptor_->fd();
    watcher_ = wakeup_descriptor_.get();
  }
  for (const Member& member : members_) member.file->add_watcher(*watcher_);
}

void PollSet::stop_watching() {
  if (watcher_ == nullptr) return;
  const Inside inside;
  for (const Member& member : members_) member.file->remove_watcher(*watcher_);
  watcher_ = nullptr;
  if (wakeup_descriptor_) Process::get().wakeups().give_back(std::move(wakeup_descriptor_));
}

int PollSet::sleep(Duration timeout, const Interruptions& interruptions, const sigset_t* mask) {
  WEIR_ASSERT(watcher_ != nullptr);
  if (!wakeup_descriptor_) return static_cast<int>(thread_wakeup_.sleep(timeout, interruptions));
  if (wakeup_descriptor_->fd() < 0) timeout = std::min(timeout, kBlindInterval);
  const auto call = [this, mask](timespec* limit) {
    return system_call(SYS_ppoll, for_kernel_.data(), for_kernel_.size(), limit, mask,
                       kKernelSignalSetBytes);
  };
  return static_cast<int>(sleep_in_kernel(timeout, interruptions, mask, std::cref(call)));
}

// Returns whether any was for a member.
bool PollSet::pass_on_kernel_events() {
  const Inside inside;
  bool any = for_kernel_.back().revents != 0;
  if (any) wakeup_descriptor_->clear();
  const pollfd* doorbell = &for_kernel_[entries_.size()];
  for (const Member& member : members_) {
    const bool has_rung = (doorbell++)->revents != 0;
    const bool has_event = !member.is_kernels && for_kernel_[member.index].revents != 0;
    if (has_rung) member.file->on_doorbell(watcher_ != nullptr ? *watcher_ : thread_wakeup_);
    if (has_event) member.file->on_kernel_event();
    any |= has_rung || has_event;
  }
  return any;
}

int PollSet::merge() {
  for (std::size_t i = 0; i < entries_.size(); ++i) entries_[i].revents = for_kernel_[i].revents;
  for (const Member& member : members_) {
    if (!member.is_kernels) entries_[member.index].revents = static_cast<short>(member.events);
  }
  return static_cast<int>(
      std::ranges::count_if(entries_, [](const pollfd& entry) { return entry.revents != 0; }));
}

}  // namespace weir::posix
