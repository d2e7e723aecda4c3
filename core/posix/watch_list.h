#pragma once

#include <sys/epoll.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/posix/file.h"
#include "core/posix/waiting.h"

namespace weir::posix {

// The kernel's epoll_ctl(). Returns zero or a negated errno.
int kernel_control(int set, int operation, int fd, epoll_event event = {});

// The members of an epoll set whose readiness only Weir knows. Their set's mutex guards it.
//
// An item that may be ready is on the active list, and a wait polls nothing else, so idle ones cost
// nothing. One that has been quiet for a while, or before the thread sleeps, is armed and leaves
// the list until it is woken. All that can wake an item is in a kernel set of the list's own, which
// is one entry in the program's.
class WatchList {
 public:
  // That entry's data. No pointer looks like this.
  static constexpr std::uint64_t kTag = 0xfee1'e1f0'ffff'ffff;

  class Item final : public sockets::Watcher {
   public:
    Item(WatchList& list, std::uint64_t id, std::shared_ptr<File> file)
        : list_(list), id_(id), file_(std::move(file)) {}

    void wake() override { list_.on_woken(*this); }

    // EPOLLONESHOT has fired, or it is suspended.
    [[nodiscard]] bool is_spent() const { return is_spent_; }

   private:
    friend class WatchList;

    WatchList& list_;
    const std::uint64_t id_;
    const std::shared_ptr<File> file_;
    epoll_event wanted_{};
    std::optional<View> reported_;  // For EPOLLET.
    bool is_spent_ = true;
    bool is_active_ = false;
    bool is_woken_ = false;  // Guarded by woken_mutex_.

    int number_ = -1;  // These two are in the list's own set.
    int doorbell_ = -1;

    // Of the polls that have found nothing since its last event, or since it was added.
    Time quiet_since_{};
    std::uint64_t quiet_polls_ = 0;
  };

  // One poll of the active items.
  struct Round {
    std::span<epoll_event> events;
    Time now;
    bool will_sleep = false;
    std::size_t count = 0;  // Of the events that are filled in.
    bool rewards_spinning = false;
  };

  // Null if the process has no descriptors for it. It makes `set` readable for a woken item while
  // `waiters` is not zero.
  static std::unique_ptr<WatchList> make(int set, const std::atomic<int>& waiters);
  explicit WatchList(const std::atomic<int>& waiters);
  ~WatchList();

  // It must be taken out by hand, since a forked child may have its descriptor for a moment.
  void leave(int set);

  Item& add(const std::shared_ptr<File>& file);
  void modify(Item& item, const epoll_event& wanted);
  void suspend(Item& item) { item.is_spent_ = true; }
  void remove(Item& item);
  [[nodiscard]] bool is_empty() const { return items_.empty(); }

  // Follows a change of the item's descriptors.
  void follow(Item& item);

  // Takes the events of the list's own set, once the program's has shown kTag.
  void harvest();

  void poll(Round& round);
  void begin_wait(Wait& wait);

  // Whether every item is armed. Count the thread among the waiters first.
  [[nodiscard]] bool is_at_rest() const { return active_.empty() && !has_woken_; }

  // Makes the program's set readable unless it is at rest, so that a waiter takes the active items
  // over.
  void hand_over();

  // Leaves the program's set readable just if an item is ready, and all others armed.
  void show_readiness();

 private:
  void on_woken(Item& item);
  void activate(Item& item);
  void take_woken();
  void watch(int& watched, int fd, epoll_event event);
  std::uint32_t events_due(Item& item, bool will_sleep, View& view);
  bool visit(Item& item, Round& round);

  const std::atomic<int>& waiters_;
  OwnDescriptor set_;
  WakeupDescriptor wakeup_;
  std::map<std::uint64_t, Item> items_;
  std::uint64_t last_id_ = 0;
  bool has_twins_ = false;
  std::vector<Item*> active_;

  std::mutex woken_mutex_;  // No other is taken under it.
  std::vector<Item*> woken_;
  std::atomic<bool> has_woken_ = false;  // May be read without it.
};

}  // namespace weir::posix
