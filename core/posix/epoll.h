#pragma once

#include <sys/epoll.h>

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "core/posix/answer.h"
#include "core/posix/file.h"
#include "core/posix/holders.h"
#include "core/posix/kernel_pace.h"
#include "core/posix/waiting.h"
#include "core/posix/watch_list.h"

namespace weir::posix {

// An epoll set that has Weir's files among its members. The kernel's set holds each one that is the
// kernel's alone, under the program's own data. The others move to a WatchList, and back.
class Epoll final : public File {
 public:
  static bool is(Kind kind) { return kind == Kind::kEpoll; }

  Epoll() : File(Kind::kEpoll) {}

  // These return as system calls do.
  Answer control(int operation, int fd, File& file, const epoll_event* event);
  int wait(std::span<epoll_event> events, Duration timeout, const sigset_t* mask);

  // While Weir watches no member, a wait is the kernel's own call. One that comes back with nothing
  // for the program, since that has changed, returns kAskKernel and must go on by wait().
  [[nodiscard]] bool is_kernels() const { return !needs_weir_; }
  Answer wait_in_kernel(epoll_event* events, const std::function<int()>& call);

  // The kernel's set has, or may get, members that Weir does not watch.
  void note_kernel_member() { has_kernel_members_.store(true, std::memory_order_relaxed); }

  // From now on its descriptor is readable whenever a member is ready.
  void watch_from_outside();

  // For a member: its side has changed; one of its numbers is being closed; its last is.
  void follow(File& file);
  void orphan(File& file, int fd);
  void forget(File& file, int fd, bool is_shared);

  // As a member of another set, or in poll(), it is ready when the kernel's set is.
  [[nodiscard]] Side side() const override { return Side::kKernel; }
  void use() override;
  View poll(const Query& /*query*/) override { return {}; }

  void before_fork() override;
  void after_fork_in_child() override;

 private:
  struct InKernel {};
  struct Watched {
    WatchList::Item* item;
  };
  struct Nowhere {};  // It is spent, or a forked child has yet to use the set.

  struct Member {
    std::shared_ptr<File> file;
    epoll_event wanted;
    std::variant<Nowhere, InKernel, Watched> place{};
    bool is_orphan = false;   // Its number is closed, so the kernel's entry cannot be changed.
    bool is_deleted = false;  // It is still watched, as many programs add it again at once.
  };

  using Key = std::pair<const File*, int>;
  using Members = std::map<Key, Member>;

  void on_close() override;

  // These need the mutex.
  int control_inner_set(int operation, int fd, Epoll& inner, const epoll_event* event);
  int arm(int fd, Member& member);
  bool start_watching(int fd, Member& member);
  void stop_watching(Member& member);
  int add_to_kernel(int fd, Member& member);
  Members::iterator erase(Members::iterator member);
  void leave_to_others(bool found_nothing);
  std::size_t take_own_event(std::span<epoll_event> events);

  void take_over_from_parent();
  void refresh_inner_sets();
  int ask_kernel(std::span<epoll_event> events, Duration timeout,
                 const Interruptions& interruptions, const sigset_t* mask);
  int wait_once(std::span<epoll_event> events, Wait& wait, const Interruptions& interruptions,
                const sigset_t* mask);

  Members members_;
  std::unique_ptr<WatchList> watch_list_;
  std::vector<std::weak_ptr<Epoll>> inner_sets_;
  std::vector<Key> inherited_;  // Those that the parent was watching.

  // Shared with children. While the parent's list is in the kernel's set, that may look readable.
  std::shared_ptr<Holders::Cell> is_list_in_set_;
  std::shared_ptr<Holders::Cell> is_parents_list_in_set_;

  std::atomic<bool> needs_weir_ = false;
  std::atomic<bool> has_had_list_ = false;
  std::atomic<bool> has_kernel_members_ = false;
  std::atomic<bool> has_work_before_wait_ = false;  // Inner sets, or inherited members.
  std::atomic<int> waiters_ = 0;  // Threads in the kernel's call, and one for all outsiders.
  bool is_watched_from_outside_ = false;
  bool items_go_first_ = false;
  KernelPace pace_;
};

}  // namespace weir::posix
