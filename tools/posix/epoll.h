// An epoll set with Weir's sockets among its members.
//
// The kernel's set holds all that the kernel can watch, under the program's own data. The others
// are items here. An item that may be ready is on the active list, and a wait looks at nothing
// else, so idle ones cost nothing. An active item is polled; one that has been quiet for a while,
// or before the thread sleeps, is armed and leaves the list until it is woken. A thread sleeps in
// the kernel's set, where a bell rings for it. One that is kept busy by the items asks the kernel
// only now and then, and never if the kernel's set holds only the bell.
#pragma once

#include <sys/epoll.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tools/posix/answer.h"
#include "tools/posix/file.h"
#include "tools/posix/kernel_pace.h"
#include "tools/posix/signals.h"
#include "tools/posix/waiting.h"

namespace weir::posix {

class Epoll final : public File {
 public:
  static constexpr Kind kKind = Kind::kEpoll;

  Epoll() : File(kKind) {}

  // `set` is the number by which the program named this one. These return as system calls do.
  Answer control(int set, int operation, int fd, File& file, const epoll_event* event);
  int wait(int set, std::span<epoll_event> events, Duration timeout, const sigset_t* mask);

  // The kernel's set has, or may get, members that are no items.
  void note_kernel_member() { has_kernel_members_.store(true, std::memory_order_relaxed); }

  // As a member of another set, or in poll(), it is ready when the kernel's set is.
  [[nodiscard]] Side side() const override { return is_closed_ ? Side::kClosed : Side::kKernel; }
  void use() override;
  View look(Look /*how*/) override { return {}; }
  void close() override;

 private:
  struct Item final : sockets::Watcher {
    Item(Epoll& owner, int fd, std::shared_ptr<File> file)
        : owner(owner), fd(fd), file(std::move(file)) {}

    void wake() override { owner.on_woken(*this); }

    Epoll& owner;
    const int fd;
    const std::shared_ptr<File> file;
    epoll_event wanted{};
    Side registered = Side::kWeir;  // How the kernel's set has it. For kWeir, not at all.
    bool is_woken = false;          // Guarded by woken_mutex_.
    bool is_active = false;
    bool is_spent = false;  // EPOLLONESHOT has fired.
    bool kernel_may_be_ready = false;
    std::uint64_t kernel_edges = 0;
    std::uint64_t reported_round = 0;
    std::optional<View> reported;  // For EPOLLET.

    // Of the looks that have found nothing since its last event, or since it was added.
    std::optional<Time> quiet_since;
    std::uint64_t quiet_looks = 0;
  };

  // One look at the active items.
  struct Round {
    std::span<epoll_event> events;
    Time now;
    bool will_sleep = false;
    std::uint64_t number = 0;
    std::size_t count = 0;
    bool rewards_spinning = false;
  };

  using Key = std::pair<int, const File*>;

  std::shared_ptr<File> make_heir() override;
  void on_woken(Item& item);

  // epoll.cc. These need the mutex.
  int add(int set, int fd, File& file, const epoll_event& event);
  int modify(int set, Item& item, const epoll_event& event);
  bool make_bell(int set);
  Item& insert(int fd, std::shared_ptr<File> file);
  void erase(Item& item);
  void activate(Item& item);
  int register_with_kernel(int set, Item& item);
  void take_woken(int set);

  // epoll_wait.cc. So do all but the last two of these.
  std::uint32_t events_due(Item& item, bool will_sleep, View& view);
  bool visit(Item& item, Round& round);
  void visit_active(Round& round);
  bool take_own_events(Round& round, std::size_t count);
  bool may_skip_kernel(const Round& round, bool is_spinning) const;
  void hand_over(int set, bool is_leaving);
  void set_bell_for_outsiders(int set);
  void refresh_inner_sets();
  int wait_once(int set, std::span<epoll_event> events, Patience& patience, const sigset_t* mask,
                const Interruptions& interruptions);

  std::map<Key, Item> items_;
  std::vector<Item*> active_;
  std::vector<Item*> taken_;
  std::vector<std::weak_ptr<File>> inner_sets_;
  std::atomic<bool> has_inner_sets_ = false;
  std::atomic<bool> is_closed_ = false;
  std::atomic<bool> has_kernel_members_ = false;
  KernelPace pace_;
  int sleepers_ = 0;  // Changed under both mutexes.
  std::uint64_t rounds_ = 0;
  bool kernel_goes_first_ = false;

  std::mutex woken_mutex_;  // For these. No other is taken under it.
  std::vector<Item*> woken_;
  std::atomic<bool> has_woken_ = false;  // May be read without it.
  std::unique_ptr<Bell> bell_;
  bool is_watched_from_outside_ = false;
};

// Marks the data of what Weir itself puts in the kernel's set. No pointer looks like this.
inline constexpr std::uint64_t kOwnEventTag = 0xfee1'e1f0'0000'0000;
inline constexpr std::uint32_t kBellNumber = ~0U;

}  // namespace weir::posix
