#include "core/posix/epoll.h"

#include <sys/syscall.h>

#include <algorithm>
#include <climits>

#include "core/posix/libc.h"
#include "core/posix/on_jump.h"
#include "core/posix/signals.h"
#include "core/transport/assert.h"

namespace weir::posix {
namespace {

constexpr std::uint32_t kAllowedWithExclusive =
    EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | EPOLLWAKEUP | EPOLLET | EPOLLEXCLUSIVE;

constexpr Duration kTimeForParent = std::chrono::milliseconds(500);

bool is_weirs_to_watch(const File& file) {
  const Side side = file.side();
  return side == Side::kWeir || side == Side::kBoth;
}

// Counts a thread among a set's waiters, however its wait ends.
class Waiter {
 public:
  explicit Waiter(std::atomic<int>& count) : count_(&count) { ++count; }
  ~Waiter() { leave(); }

 private:
  struct Leave {
    void operator()() const { waiter->leave(); }
    Waiter* waiter;
  };

  void leave() {
    if (count_ != nullptr) --*std::exchange(count_, nullptr);
  }

  std::atomic<int>* count_;
  const OnJump<Leave> on_jump_{Leave{this}};
};

}  // namespace

// Members.

Answer Epoll::control(int operation, int fd, File& file, const epoll_event* event) {
  if (operation != EPOLL_CTL_DEL && event == nullptr) return -EFAULT;
  if (has_work_before_wait_) take_over_from_parent();
  const BrieflyInside inside;
  if (file.kind() == Kind::kEpoll) {
    return control_inner_set(operation, fd, static_cast<Epoll&>(file), event);
  }
  const bool is_exclusive = operation != EPOLL_CTL_DEL && (event->events & EPOLLEXCLUSIVE) != 0;
  if (is_exclusive &&
      (operation == EPOLL_CTL_MOD || (event->events & ~kAllowedWithExclusive) != 0)) {
    return -EINVAL;
  }

  const std::scoped_lock lock(mutex_);
  auto found = members_.find({&file, fd});
  const bool is_member = found != members_.end() && !found->second.is_deleted;
  if (operation == EPOLL_CTL_ADD) {
    if (is_member) return -EEXIST;
    if (found == members_.end()) {
      file.join(std::static_pointer_cast<Epoll>(shared_from_this()));
      found = members_.emplace(Key{&file, fd}, Member{file.shared_from_this(), *event}).first;
    }
  } else if (!is_member) {
    return kAskKernel;
  } else if (operation == EPOLL_CTL_DEL) {
    Member& member = found->second;
    if (const auto* watched = std::get_if<Watched>(&member.place)) {
      watch_list_->suspend(*watched->item);
      member.is_deleted = true;
      return 0;
    }
    kernel_control(number(), EPOLL_CTL_DEL, fd);
    erase(found);
    return 0;
  } else if (operation != EPOLL_CTL_MOD || (found->second.wanted.events & EPOLLEXCLUSIVE) != 0) {
    return -EINVAL;
  }

  Member& member = found->second;
  member.wanted = *event;
  member.is_orphan = member.is_deleted = false;
  const int result = arm(fd, member);
  if (result != 0 && operation == EPOLL_CTL_ADD) erase(found);
  return result;
}

int Epoll::control_inner_set(int operation, int fd, Epoll& inner, const epoll_event* event) {
  note_kernel_member();
  const int result = kernel_control(number(), operation, fd, event ? *event : epoll_event{});
  if (result != 0 || operation == EPOLL_CTL_MOD) return result;
  const std::scoped_lock lock(mutex_);
  std::erase_if(inner_sets_,
                [&](const auto& old) { return old.expired() || old.lock().get() == &inner; });
  if (operation == EPOLL_CTL_ADD) {
    inner_sets_.push_back(std::static_pointer_cast<Epoll>(inner.shared_from_this()));
    has_work_before_wait_ = true;
  }
  return 0;
}

// It counts as the kernel's before the side is read. So if a bypass opens meanwhile, that stays
// unused until follow().
int Epoll::arm(int fd, Member& member) {
  if (const auto* watched = std::get_if<Watched>(&member.place)) {
    watch_list_->modify(*watched->item, member.wanted);
    return 0;
  }
  member.file->count_kernel_entries(1);
  const bool is_weirs = is_weirs_to_watch(*member.file);
  int result = 0;
  if (is_weirs && start_watching(fd, member)) {
    result = 0;
  } else if (std::holds_alternative<InKernel>(member.place)) {
    result = kernel_control(number(), EPOLL_CTL_MOD, fd, member.wanted);
  } else {
    result = is_weirs ? -ENOMEM : add_to_kernel(fd, member);
  }
  member.file->count_kernel_entries(-1);
  return result;
}

int Epoll::add_to_kernel(int fd, Member& member) {
  WEIR_ASSERT(std::holds_alternative<Nowhere>(member.place));
  note_kernel_member();
  const int result = kernel_control(number(), EPOLL_CTL_ADD, fd, member.wanted);
  // A process that shares the set may have put it back first.
  if (result != 0 && (result != -EEXIST || !has_had_list_)) return result;
  member.place = InKernel{};
  member.file->count_kernel_entries(1);
  return 0;
}

bool Epoll::start_watching(int fd, Member& member) {
  const Inside inside;
  has_had_list_ = true;
  if (!watch_list_) watch_list_ = WatchList::make(number(), waiters_);
  if (!watch_list_) return false;
  needs_weir_ = true;
  if (member.file->side() == Side::kBoth) note_kernel_member();
  const bool was_in_kernel = std::holds_alternative<InKernel>(member.place);
  if (was_in_kernel) kernel_control(number(), EPOLL_CTL_DEL, fd);
  WatchList::Item& item = watch_list_->add(member.file);
  member.place = Watched{&item};
  watch_list_->modify(item, member.wanted);
  if (was_in_kernel) member.file->count_kernel_entries(-1);
  return true;
}

void Epoll::stop_watching(Member& member) {
  const Inside inside;
  watch_list_->remove(*std::get<Watched>(member.place).item);
  member.place = Nowhere{};
  if (!watch_list_->is_empty()) return;
  watch_list_->leave(number());
  watch_list_.reset();
  if (const auto shared = std::exchange(is_list_in_set_, nullptr)) *shared = 0;
  needs_weir_ = false;
}

Epoll::Members::iterator Epoll::erase(Members::iterator member) {
  Member& gone = member->second;
  if (std::holds_alternative<Watched>(gone.place)) stop_watching(gone);
  if (std::holds_alternative<InKernel>(gone.place)) gone.file->count_kernel_entries(-1);
  return members_.erase(member);
}

void Epoll::follow(File& file) {
  const std::scoped_lock lock(mutex_);
  const bool is_weirs = is_weirs_to_watch(file);
  for (auto next = members_.lower_bound({&file, 0});
       next != members_.end() && next->first.first == &file;) {
    const int fd = next->first.second;
    Member& member = next->second;
    const auto* const watched = std::get_if<Watched>(&member.place);
    if (watched != nullptr && (is_weirs || (member.is_orphan && !member.is_deleted))) {
      watch_list_->follow(*watched->item);
    } else if (watched != nullptr && member.is_deleted) {
      next = erase(next);
      continue;
    } else if (watched != nullptr) {
      const bool is_spent = watched->item->is_spent();
      stop_watching(member);
      if (!is_spent) add_to_kernel(fd, member);
    } else if (is_weirs && !member.is_orphan && std::holds_alternative<InKernel>(member.place)) {
      // Only the kernel knows whether EPOLLONESHOT has fired, so a bypass awaits the next arming.
      const bool may_be_spent = (member.wanted.events & EPOLLONESHOT) != 0;
      if (!may_be_spent || file.kind() == Kind::kDirectSocket) start_watching(fd, member);
    }
    ++next;
  }
}

void Epoll::orphan(File& file, int fd) {
  const std::scoped_lock lock(mutex_);
  const auto found = members_.find({&file, fd});
  if (found == members_.end()) return;
  found->second.is_orphan = true;
  if (found->second.is_deleted) erase(found);
}

// The kernel drops an entry once every process has closed the file, which Weir may put off.
void Epoll::forget(File& file, int fd, bool is_shared) {
  const std::scoped_lock lock(mutex_);
  for (auto next = members_.lower_bound({&file, 0});
       next != members_.end() && next->first.first == &file; next = erase(next)) {
    const Member& member = next->second;
    if (next->first.second != fd || member.is_deleted) continue;
    const auto* const watched = std::get_if<Watched>(&member.place);
    if (watched != nullptr && is_shared && !watched->item->is_spent()) {
      kernel_control(number(), EPOLL_CTL_ADD, fd, member.wanted);
    } else if (watched == nullptr && !is_shared && file.side() == Side::kBoth) {
      kernel_control(number(), EPOLL_CTL_DEL, fd);
    }
  }
}

void Epoll::on_close() {
  const std::scoped_lock lock(mutex_);
  while (!members_.empty()) erase(members_.begin());
  let_close();
}

void Epoll::before_fork() {
  File::before_fork();
  note_kernel_member();  // The child may add some.
  if (!watch_list_ || is_list_in_set_) return;
  is_list_in_set_ = Holders::Cells(1).take();
  if (is_list_in_set_) *is_list_in_set_ = 1;
}

// The kernel's set is shared with the parent, so the child changes it only once it uses it.
void Epoll::after_fork_in_child() {
  for (auto next = members_.begin(); next != members_.end();) {
    Member& member = next->second;
    if (const auto* watched = std::get_if<Watched>(&member.place)) {
      if (!watched->item->is_spent()) inherited_.push_back(next->first);
      member.place = Nowhere{};
    }
    next = member.is_deleted ? members_.erase(next) : std::next(next);
  }
  // Another thread may have been waking an item, so the list is left as it is.
  static auto& abandoned = *new std::vector<std::unique_ptr<WatchList>>;
  if (watch_list_) abandoned.push_back(std::move(watch_list_));
  is_parents_list_in_set_ = std::exchange(is_list_in_set_, nullptr);
  needs_weir_ = false;
  waiters_ = is_watched_from_outside_ ? 1 : 0;
  if (!inherited_.empty()) has_work_before_wait_ = true;
  File::after_fork_in_child();
}

void Epoll::take_over_from_parent() {
  const Inside inside;
  std::unique_lock lock(mutex_);
  for (const Key& key : std::exchange(inherited_, {})) {
    auto found = members_.find(key);
    if (found == members_.end()) continue;
    const std::shared_ptr<File> file = found->second.file;
    lock.unlock();
    file->use();
    lock.lock();
    found = members_.find(key);
    if (found != members_.end() && file->side() != Side::kClosed) arm(key.second, found->second);
  }
}

// Waiting.

void Epoll::watch_from_outside() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(is_watched_from_outside_, true)) ++waiters_;
  if (watch_list_) watch_list_->show_readiness();
}

void Epoll::use() {
  const Inside inside;
  if (has_work_before_wait_) refresh_inner_sets();
  watch_from_outside();

  // An outsider cannot tell the parent's wake-ups from events. The parent's bypasses are closing.
  std::unique_lock lock(mutex_);
  const auto is_there = std::exchange(is_parents_list_in_set_, nullptr);
  lock.unlock();
  if (is_there) poll_until(kTimeForParent, [&] { return *is_there == 0; });
}

void Epoll::refresh_inner_sets() {
  take_over_from_parent();
  const Inside inside;
  std::unique_lock lock(mutex_);
  const std::vector<std::weak_ptr<Epoll>> sets = inner_sets_;
  has_work_before_wait_ = !sets.empty();
  lock.unlock();
  for (const std::weak_ptr<Epoll>& set : sets) {
    if (const std::shared_ptr<Epoll> inner = set.lock()) inner->use();
  }
}

Answer Epoll::wait_in_kernel(epoll_event* events, const std::function<int()>& call) {
  if (has_work_before_wait_) refresh_inner_sets();
  int count = 0;
  {
    const Waiter waiter(waiters_);
    if (needs_weir_) return kAskKernel;
    count = from_libc(call());
  }
  if (count <= 0 || !has_had_list_) return count;
  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  const std::size_t kept = take_own_event({events, static_cast<std::size_t>(count)});
  if (kept != 0 && watch_list_ && waiters_ != 0) watch_list_->hand_over();
  return kept != 0 ? Answer(kept) : kAskKernel;
}

// Returns how many of them are the program's, which it leaves at the start.
std::size_t Epoll::take_own_event(std::span<epoll_event> events) {
  const auto is_own = [](const epoll_event& event) { return event.data.u64 == WatchList::kTag; };
  const auto end = std::remove_if(events.begin(), events.end(), is_own);
  if (end != events.end() && watch_list_) {
    const Inside inside;
    watch_list_->harvest();
  }
  return static_cast<std::size_t>(end - events.begin());
}

int Epoll::wait(std::span<epoll_event> events, Duration timeout, const sigset_t* mask) {
  const Interruptions interruptions;
  Wait wait(timeout);
  pthread_testcancel();
  for (bool is_first = true;; is_first = false, wait.turn()) {
    if (has_work_before_wait_) refresh_inner_sets();
    int count = wait_once(events, wait, interruptions, mask);
    if (count == 0 && !wait.has_run_out() && interruptions.any_outside(mask)) count = -EINTR;
    const bool is_last = count != 0 || wait.has_run_out();
    if (count > 0) wait.succeeded();
    if (is_last ? waiters_ != 0 : is_first) {
      const BrieflyInside inside;
      const std::scoped_lock lock(mutex_);
      if (watch_list_ && is_last) leave_to_others(count == 0);
      if (watch_list_ && !is_last) watch_list_->begin_wait(wait);
    }
    if (is_last) return count;
  }
}

// Nobody has armed the active items. Outsiders may find the set readable until a wait finds
// nothing.
void Epoll::leave_to_others(bool found_nothing) {
  if (!found_nothing || !is_watched_from_outside_) return watch_list_->hand_over();
  const Inside inside;
  watch_list_->show_readiness();
}

int Epoll::wait_once(std::span<epoll_event> events, Wait& wait, const Interruptions& interruptions,
                     const sigset_t* mask) {
  const bool may_wait = !wait.has_run_out();
  WatchList::Round round{.events = events, .now = wait.now()};
  std::optional<Waiter> waiter;
  bool is_kernel_due = false;
  {
    const BrieflyInside inside;
    const std::scoped_lock lock(mutex_);
    is_kernel_due = has_kernel_members_.load(std::memory_order_relaxed) && pace_.is_due(round.now);
    round.will_sleep = may_wait && !wait.should_spin();
    // When the array is too small for all, Weir's members and the kernel's take turns.
    if (!is_kernel_due || round.will_sleep || std::exchange(items_go_first_, false)) {
      if (watch_list_) watch_list_->poll(round);
      if (round.count != 0 || (may_wait && round.rewards_spinning)) {
        return static_cast<int>(round.count);
      }
    }
    if (may_wait && (!watch_list_ || watch_list_->is_at_rest())) waiter.emplace(waiters_);
    if (waiter && watch_list_ && !watch_list_->is_at_rest()) waiter.reset();
  }

  const bool sleeps = waiter.has_value();
  const int count = ask_kernel(events, sleeps ? wait.remaining() : Duration{}, interruptions, mask);
  waiter.reset();
  if (count < 0) return count;
  if (sleeps) {
    wait.update();
    wait.stop_spinning();
  }

  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  round = {.events = events, .now = wait.now()};
  const std::size_t of_kernel = round.count =
      take_own_event(events.first(static_cast<std::size_t>(count)));
  items_go_first_ = of_kernel == events.size();
  if (watch_list_) watch_list_->poll(round);
  pace_.note_quiet_look(round.now, round.count != of_kernel || round.rewards_spinning);
  if (of_kernel != 0) {
    pace_.start_over();
    note_kernel_member();
  }
  return static_cast<int>(round.count);
}

int Epoll::ask_kernel(std::span<epoll_event> events, Duration timeout,
                      const Interruptions& interruptions, const sigset_t* mask) {
  const auto take = [&] {
    return system_call(SYS_epoll_pwait, number(), events.data(), events.size(), 0, nullptr, 0);
  };
  if (timeout == Duration::zero()) return static_cast<int>(take());
  const auto sleep = [&](timespec* limit) {
    const long count = system_call(SYS_epoll_pwait2, number(), events.data(), events.size(), limit,
                                   mask, kKernelSignalSetBytes);
    if (count != -ENOSYS && count != -EPERM) return count;
    pollfd set{number(), POLLIN, 0};  // Before Linux 5.11.
    const long ready = system_call(SYS_ppoll, &set, 1, limit, mask, kKernelSignalSetBytes);
    return ready > 0 ? take() : ready;
  };
  return static_cast<int>(sleep_in_kernel(timeout, interruptions, mask, std::cref(sleep)));
}

}  // namespace weir::posix
