#include "core/posix/watch_list.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "core/posix/libc.h"
#include "core/transport/assert.h"

namespace weir::posix {
namespace {

constexpr std::uint32_t kAlways = EPOLLERR | EPOLLHUP;

// An event by way of a doorbell or another thread costs about as much as this many fruitless polls.
constexpr std::uint64_t kPollsWorthAnArming = 64;

// Those of one set mostly have the same few peers.
constexpr std::size_t kMostConsulted = 4;

// In the list's own set, an entry's data is twice its item's id, and one more for the doorbell.
constexpr std::uint64_t kWakeupData = 0;

// Of what holds now, the part that an edge-triggered wait has not yet reported.
std::uint32_t news(const View& view, const View& reported) {
  std::uint32_t events = view.events & ~reported.events;
  if (view.input_edge != reported.input_edge) events |= view.events & kReadable;
  if (view.output_edge != reported.output_edge) events |= view.events & kWritable;
  return events;
}

}  // namespace

int kernel_control(int set, int operation, int fd, epoll_event event) {
  return static_cast<int>(system_call(SYS_epoll_ctl, set, operation, fd, &event));
}

std::unique_ptr<WatchList> WatchList::make(int set, const std::atomic<int>& waiters) {
  auto list = std::make_unique<WatchList>(waiters);
  const bool works =
      kernel_control(*list->set_, EPOLL_CTL_ADD, list->wakeup_.fd(),
                     {EPOLLIN, {.u64 = kWakeupData}}) == 0 &&
      kernel_control(set, EPOLL_CTL_ADD, *list->set_, {EPOLLIN | EPOLLET, {.u64 = kTag}}) == 0;
  return works ? std::move(list) : nullptr;
}

WatchList::WatchList(const std::atomic<int>& waiters)
    : waiters_(waiters), set_(static_cast<int>(system_call(SYS_epoll_create1, EPOLL_CLOEXEC))) {}

WatchList::~WatchList() {
  for (auto& [id, item] : items_) item.file_->remove_watcher(item);
}

void WatchList::leave(int set) { kernel_control(set, EPOLL_CTL_DEL, *set_); }

WatchList::Item& WatchList::add(const std::shared_ptr<File>& file) {
  const std::uint64_t id = ++last_id_;
  Item& item = items_.try_emplace(id, *this, id, file).first->second;
  item.file_->add_watcher(item);
  follow(item);
  return item;
}

void WatchList::modify(Item& item, const epoll_event& wanted) {
  item.wanted_ = wanted;
  item.is_spent_ = false;
  item.reported_.reset();
  item.quiet_polls_ = 0;
  activate(item);
  if (waiters_ != 0) wakeup_.wake();
}

void WatchList::remove(Item& item) {
  // By now a closed number may name another file. Its entry stays, and its events find no item.
  if (item.number_ == item.file_->number()) watch(item.number_, -1, {});
  watch(item.doorbell_, -1, {});
  item.file_->remove_watcher(item);
  take_woken();
  if (item.is_active_) std::erase(active_, &item);
  const std::shared_ptr<File> file = item.file_;
  items_.erase(item.id_);
  if (!has_twins_) return;
  for (auto& [id, twin] : items_) {
    if (twin.file_ == file) follow(twin);
  }
}

void WatchList::follow(Item& item) {
  // An entry lives as long as its file, whatever becomes of the number that it was added by.
  if (item.number_ < 0 && item.file_->side() == Side::kBoth) {
    constexpr std::uint32_t kAnything = EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET;
    watch(item.number_, item.file_->number(), {kAnything, {.u64 = 2 * item.id_}});
  }
  watch(item.doorbell_, item.file_->poll({}).doorbell, {EPOLLIN, {.u64 = 2 * item.id_ + 1}});
  item.wake();
}

// A socket that is in the program's set under two numbers is in this one once. Its first item then
// wakes the other.
void WatchList::watch(int& watched, int fd, epoll_event event) {
  if (watched == fd) return;
  const int old = std::exchange(watched, -1);
  if (old >= 0) kernel_control(*set_, EPOLL_CTL_DEL, old);
  if (fd < 0) return;
  const bool was_added = kernel_control(*set_, EPOLL_CTL_ADD, fd, event) == 0;
  watched = was_added ? fd : -1;
  has_twins_ |= !was_added;
}

void WatchList::harvest() {
  std::array<epoll_event, 64> events;
  for (long count = events.size(); count == static_cast<long>(events.size());) {
    count = system_call(SYS_epoll_pwait, *set_, events.data(), events.size(), 0, nullptr, 0);
    for (const epoll_event event : std::span(events).first(std::max(count, 0L))) {
      if (event.data.u64 == kWakeupData) wakeup_.clear();
      const auto found = items_.find(event.data.u64 / 2);
      if (found == items_.end()) continue;
      Item& item = found->second;
      if (event.data.u64 % 2 == 0) {
        item.file_->on_kernel_event();
        item.file_->wake();
      } else {
        item.file_->on_doorbell(item);
        if ((event.events & EPOLLHUP) != 0) watch(item.doorbell_, -1, {});
      }
      activate(item);
    }
  }
}

void WatchList::on_woken(Item& item) {
  const std::scoped_lock lock(woken_mutex_);
  if (!std::exchange(item.is_woken_, true)) woken_.push_back(&item);
  has_woken_ = true;
  if (waiters_ != 0) wakeup_.wake();
}

void WatchList::activate(Item& item) {
  if (!std::exchange(item.is_active_, true)) active_.push_back(&item);
}

void WatchList::take_woken() {
  if (!has_woken_) return;
  const std::scoped_lock lock(woken_mutex_);
  for (Item* item : woken_) {
    item->is_woken_ = false;
    activate(*item);
  }
  woken_.clear();
  has_woken_ = false;
}

std::uint32_t WatchList::events_due(Item& item, bool will_sleep, View& view) {
  const std::uint32_t wanted = item.wanted_.events | kAlways;
  view = item.file_->poll({wanted, will_sleep, (wanted & EPOLLET) != 0});
  if (item.reported_) {
    item.reported_->events &= view.events | kReadable;  // New input shows by its edge alone.
    if ((news(view, *item.reported_) & wanted) == 0) return 0;
  }
  return view.events & wanted;
}

// Returns whether the item stays active.
bool WatchList::visit(Item& item, Round& round) {
  if (item.is_spent_) return false;
  View view;
  // Arming costs somebody a system call, so it is only for an item that has nothing.
  std::uint32_t events = events_due(item, false, view);
  if (events == 0) {
    if (item.quiet_polls_++ == 0) item.quiet_since_ = round.now;
    const bool is_lately_active =
        item.quiet_polls_ < kPollsWorthAnArming || round.now - item.quiet_since_ < spin_time();
    if (!round.will_sleep && view.rewards_spinning && is_lately_active) {
      round.rewards_spinning = true;
      return true;
    }
    events = events_due(item, true, view);
    if (events == 0) return false;
  }
  round.events[round.count++] = {events, item.wanted_.data};
  item.quiet_polls_ = 0;
  if ((item.wanted_.events & EPOLLET) != 0) item.reported_ = view;
  item.is_spent_ = (item.wanted_.events & EPOLLONESHOT) != 0;
  return true;
}

void WatchList::poll(Round& round) {
  take_woken();
  std::size_t visited = 0;
  std::size_t kept = 0;
  for (; visited < active_.size() && round.count < round.events.size(); ++visited) {
    Item& item = *active_[visited];
    item.is_active_ = visit(item, round);
    if (item.is_active_) active_[kept++] = &item;
  }
  // Those that were not reached come first the next time.
  const auto at = [this](std::size_t i) {
    return active_.begin() + static_cast<std::ptrdiff_t>(i);
  };
  active_.erase(at(kept), at(visited));
  std::rotate(active_.begin(), at(kept), active_.end());
}

void WatchList::begin_wait(Wait& wait) {
  for (const Item* item : std::span(active_).first(std::min(active_.size(), kMostConsulted))) {
    item->file_->begin_wait(wait);
  }
}

void WatchList::hand_over() {
  if (!is_at_rest()) wakeup_.wake();
}

void WatchList::show_readiness() {
  harvest();
  take_woken();
  std::erase_if(active_, [&](Item* item) {
    View view;
    item->is_active_ = !item->is_spent_ && events_due(*item, true, view) != 0;
    return !item->is_active_;
  });
  wakeup_.clear();
  hand_over();
}

}  // namespace weir::posix
