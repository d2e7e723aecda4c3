// Waiting on an epoll set.
#include <algorithm>
#include <climits>

#include "tools/posix/epoll.h"
#include "tools/posix/libc.h"
#include "tools/posix/process.h"
#include "tools/posix/signals.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

constexpr std::uint32_t kInput = EPOLLIN | EPOLLRDNORM;
constexpr std::uint32_t kOutput = EPOLLOUT | EPOLLWRNORM;
constexpr std::uint32_t kAlways = EPOLLERR | EPOLLHUP;

// An event by way of the progress thread costs about as much as this many fruitless looks.
constexpr std::uint64_t kLooksWorthAnArming = 64;

// Of what holds now, the part that an edge-triggered wait has not yet reported.
std::uint32_t news(const View& view, const View& reported) {
  std::uint32_t events = view.events & ~reported.events;
  if (view.input_edge != reported.input_edge) events |= view.events & kInput;
  if (view.output_edge != reported.output_edge) events |= view.events & kOutput;
  return events;
}

int kernel_wait(int set, std::span<epoll_event> events, Duration timeout, const sigset_t* mask) {
  const int most = static_cast<int>(events.size());
  const auto whole = std::chrono::ceil<std::chrono::milliseconds>(
      std::min<Duration>(timeout, std::chrono::hours(24)));
  const int milliseconds = timeout == kForever ? -1 : static_cast<int>(whole.count());
  return from_libc(libc::epoll_pwait(set, events.data(), most, milliseconds, mask));
}

}  // namespace

int Epoll::wait(int set, std::span<epoll_event> events, Duration timeout, const sigset_t* mask) {
  const Interruptions interruptions;
  Patience patience(timeout);
  for (bool is_first = true;; is_first = false, patience.turn()) {
    if (has_inner_sets_) refresh_inner_sets();
    const int count = wait_once(set, events, patience, mask, interruptions);
    if (count > 0) patience.succeeded();
    if (count > 0 || patience.has_run_out()) return count;
    if (is_first && uses_shared_memory()) {
      const BrieflyInside inside;
      const std::scoped_lock lock(mutex_);
      for (const Item* item : active_) item->file->begin_wait(patience);
    }
    if (count == 0 && !interruptions.any_outside(mask)) continue;

    const BrieflyInside inside;
    const std::scoped_lock lock(mutex_);
    hand_over(set, true);
    return count < 0 ? count : -EINTR;
  }
}

int Epoll::wait_once(int set, std::span<epoll_event> events, Patience& patience,
                     const sigset_t* mask, const Interruptions& interruptions) {
  Round round{.events = events, .now = patience.now()};
  const bool may_wait = !patience.has_run_out();
  bool sleeps = false;
  bool kernel_goes_first = false;
  {
    const BrieflyInside inside;
    const std::scoped_lock lock(mutex_);
    round.number = ++rounds_;
    take_woken(set);
    // When the array is too small for all, Weir's members and the kernel's take turns.
    kernel_goes_first = std::exchange(kernel_goes_first_, false);
    if (!kernel_goes_first) {
      round.will_sleep = may_wait && !patience.should_spin();
      visit_active(round);
      if (round.count == 0 && !round.rewards_spinning) patience.stop_spinning();
      if (may_skip_kernel(round, may_wait && round.rewards_spinning)) {
        hand_over(set, round.count != 0);
        return static_cast<int>(round.count);
      }
      kernel_goes_first_ = round.count == events.size();
    }
    if (round.count == 0 && may_wait && active_.empty()) {
      const std::scoped_lock woken_lock(woken_mutex_);
      sleeps = woken_.empty();
      sleepers_ += sleeps ? 1 : 0;
    }
  }

  int count = 0;
  const bool asks_kernel = round.count < events.size();
  if (asks_kernel) {
    // The kernel knows nothing of a handler that has already run, as one put off above now has.
    const bool blocks = sleeps && !interruptions.any_outside(mask);
    count =
        kernel_wait(set, events.subspan(round.count), blocks ? patience.remaining() : Duration{},
                    round.count == 0 ? mask : nullptr);
  }

  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  if (sleeps) {
    const std::scoped_lock woken_lock(woken_mutex_);
    --sleepers_;
  }
  const std::size_t of_items = round.count;
  const bool has_own = take_own_events(round, static_cast<std::size_t>(std::max(count, 0)));
  if (asks_kernel) pace_.note_quiet_look(round.now, of_items != 0);
  if (sleeps || round.count != of_items) pace_.start_over();
  if (round.count != of_items) note_kernel_member();
  if (has_own || kernel_goes_first) {
    if (sleeps) round.now = now();
    round.will_sleep = false;
    take_woken(set);
    visit_active(round);
  }
  hand_over(set, round.count != 0 || patience.has_run_out());
  return round.count != 0 ? static_cast<int>(round.count) : std::min(count, 0);
}

bool Epoll::may_skip_kernel(const Round& round, bool is_spinning) const {
  if (round.count == 0 && !is_spinning) return false;
  return !has_kernel_members_.load(std::memory_order_relaxed) || !pace_.is_due(round.now);
}

// Nobody has armed the active items, so whoever else waits must take them over.
void Epoll::hand_over(int set, bool is_leaving) {
  if (is_watched_from_outside_) return set_bell_for_outsiders(set);
  if (!is_leaving || sleepers_ == 0) return;
  const std::scoped_lock woken_lock(woken_mutex_);
  if ((!active_.empty() || !woken_.empty()) && bell_) bell_->ring();
}

std::uint32_t Epoll::events_due(Item& item, bool will_sleep, View& view) {
  view = item.file->look({will_sleep, (item.wanted.events & EPOLLET) != 0});
  if (item.kernel_may_be_ready) {
    std::uint32_t events = 0;
    table::with_numbers(*item.file, [&](const std::vector<int>& numbers) {
      if (!numbers.empty()) events = events_of(numbers.front(), kInput);
    });
    item.kernel_may_be_ready = events != 0;
    view.events |= events;
  }
  view.input_edge += item.kernel_edges;

  const std::uint32_t wanted = item.wanted.events | kAlways;
  if (item.reported) {
    item.reported->events &= view.events | kInput;  // New input shows by its edge alone.
    if ((news(view, *item.reported) & wanted) == 0) return 0;
  }
  return view.events & wanted;
}

// Returns whether the item stays active.
bool Epoll::visit(Item& item, Round& round) {
  if (item.reported_round == round.number) return true;
  if (item.is_spent) return false;
  View view;
  // Arming wakes the progress thread, so it is only for an item that has nothing.
  std::uint32_t events = events_due(item, false, view);
  if (events == 0) {
    if (!item.quiet_since) item.quiet_since = round.now;
    const bool is_lately_active =
        ++item.quiet_looks < kLooksWorthAnArming || round.now - *item.quiet_since < spin_time();
    if (!round.will_sleep && view.rewards_spinning && is_lately_active) {
      round.rewards_spinning = true;
      return true;
    }
    events = events_due(item, true, view);
    if (events == 0) return false;
  }
  round.events[round.count++] = {events, item.wanted.data};
  item.reported_round = round.number;
  item.quiet_since.reset();
  item.quiet_looks = 0;
  if ((item.wanted.events & EPOLLET) != 0) item.reported = view;
  item.is_spent = (item.wanted.events & EPOLLONESHOT) != 0;
  return true;
}

void Epoll::visit_active(Round& round) {
  std::size_t visited = 0;
  std::size_t kept = 0;
  for (; visited < active_.size() && round.count < round.events.size(); ++visited) {
    Item& item = *active_[visited];
    item.is_active = visit(item, round);
    if (item.is_active) active_[kept++] = &item;
  }
  // Those that were not reached come first the next time.
  const auto at = [this](std::size_t i) {
    return active_.begin() + static_cast<std::ptrdiff_t>(i);
  };
  active_.erase(at(kept), at(visited));
  std::rotate(active_.begin(), at(kept), active_.end());
}

// Keeps the program's among the `count` events that the kernel added. True if any was Weir's.
bool Epoll::take_own_events(Round& round, std::size_t count) {
  bool found = false;
  for (const epoll_event event : round.events.subspan(round.count, count)) {
    const auto number = static_cast<std::uint32_t>(event.data.u64);
    if ((event.data.u64 ^ number) != kOwnEventTag) {
      round.events[round.count++] = event;
      continue;
    }
    found = true;
    const auto fd = static_cast<int>(number);
    for (auto next = items_.lower_bound({fd, nullptr});
         next != items_.end() && next->first.first == fd; ++next) {
      Item& item = next->second;
      item.kernel_may_be_ready = item.registered == Side::kBoth;
      ++item.kernel_edges;
      activate(item);
    }
  }
  return found;
}

void Epoll::use() {
  if (has_inner_sets_) refresh_inner_sets();
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  int set = -1;
  table::with_numbers(*this, [&](const std::vector<int>& numbers) {
    if (!numbers.empty()) set = numbers.front();
  });
  {
    const std::scoped_lock woken_lock(woken_mutex_);
    is_watched_from_outside_ = true;
  }
  set_bell_for_outsiders(set);
}

// Leaves the kernel's set readable if an item is ready, and all others armed.
void Epoll::set_bell_for_outsiders(int set) {
  if (bell_) bell_->silence();
  take_woken(set);
  std::erase_if(active_, [&](Item* item) {
    View view;
    item->is_active = !item->is_spent && events_due(*item, true, view) != 0;
    return !item->is_active;
  });
  if (!active_.empty() && bell_) bell_->ring();
}

void Epoll::refresh_inner_sets() {
  const Inside inside;
  std::unique_lock lock(mutex_);
  const std::vector<std::weak_ptr<File>> sets = inner_sets_;
  lock.unlock();
  for (const std::weak_ptr<File>& set : sets) {
    if (const std::shared_ptr<File> inner = set.lock()) inner->use();
  }
}

}  // namespace weir::posix
