#pragma once

#include <poll.h>

#include <array>
#include <csignal>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "core/posix/table.h"
#include "core/posix/waiting.h"

namespace weir::posix {

// A wait allocates only for more descriptors than this.
inline constexpr std::size_t kSmallPoll = 64;

// Counts a wait as a call in the kernel on each of its sockets that the kernel answers for.
class KernelWaits {
 public:
  KernelWaits() { paths_.reserve(kSmallPoll); }
  ~KernelWaits() { clear(); }

  // False, and counts nothing, if Weir has a say in that descriptor.
  bool add(int fd, std::uint32_t events);
  void clear();

 private:
  struct Clear {
    void operator()() const { waits->clear(); }
    KernelWaits* waits;
  };

  alignas(void*) std::array<std::byte, kSmallPoll * sizeof(void*)> space_;
  std::pmr::monotonic_buffer_resource arena_{space_.data(), space_.size()};
  std::pmr::vector<KernelPath*> paths_{&arena_};
  const OnJump<Clear> on_jump_{Clear{this}};
};

// One call's wait for Weir's files and the kernel's descriptors: that of poll() or select(), or of
// a call on one socket. It asks the kernel only about what the kernel knows.
class PollSet {
 public:
  explicit PollSet(std::span<pollfd> entries);

  // For a call on one socket, which the caller keeps open. If that turns out to be the kernel's
  // alone, it counts as ready.
  PollSet(File& file, pollfd& entry);

  PollSet(const PollSet&) = delete;
  PollSet& operator=(const PollSet&) = delete;
  ~PollSet() { stop_watching(); }

  // Returns as the system call does.
  int wait(Wait& wait, const Interruptions& interruptions, const sigset_t* mask);

 private:
  struct Member {
    std::size_t index;
    File* file;
    table::Reference reference;
    std::uint32_t events = 0;
    bool is_kernels = false;  // It has become that, and has been counted.
  };

  struct Scan {
    bool any_is_ready = false;
    bool needs_kernel = false;
    bool is_kernel_due = false;
    bool rewards_spinning = false;
  };

  Scan scan(bool will_sleep);
  void poll_member(Member& member, pollfd& doorbell, bool will_sleep, Scan& found);
  [[nodiscard]] bool is_kernel_due(Time now) const;
  void start_watching(bool needs_kernel);
  void stop_watching();
  int sleep(Duration timeout, const Interruptions& interruptions, const sigset_t* mask);
  bool pass_on_kernel_events();
  int merge();

  alignas(Member)
      std::array<std::byte, (kSmallPoll + 1) * (sizeof(Member) + 2 * sizeof(pollfd))> space_;
  std::pmr::monotonic_buffer_resource arena_{space_.data(), space_.size()};

  std::span<pollfd> entries_;
  std::pmr::vector<Member> members_{&arena_};

  // One for each entry, one for each member's doorbell, and the wake-up descriptor.
  std::pmr::vector<pollfd> for_kernel_{&arena_};

  const bool is_one_call_ = false;
  bool has_others_ = false;
  KernelWaits kernel_waits_;
  ThreadWakeup thread_wakeup_;
  std::unique_ptr<WakeupDescriptor> wakeup_descriptor_;
  sockets::Watcher* watcher_ = nullptr;  // One of those two, once it is about to sleep.
};

}  // namespace weir::posix
