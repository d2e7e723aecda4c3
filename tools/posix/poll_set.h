#pragma once

#include <poll.h>

#include <array>
#include <csignal>
#include <memory>
#include <memory_resource>
#include <span>
#include <vector>

#include "tools/posix/table.h"
#include "tools/posix/waiting.h"

namespace weir::posix {

// One call of poll() over Weir's descriptors and the kernel's. It asks the kernel only about those
// that the kernel knows, and allocates only for more than kSmall entries.
class PollSet {
 public:
  static constexpr std::size_t kSmall = 64;

  explicit PollSet(std::span<pollfd> entries);
  PollSet(const PollSet&) = delete;
  PollSet& operator=(const PollSet&) = delete;
  ~PollSet() { take_bell_down(); }

  // Returns as the system call does.
  int wait(Patience& patience, const sigset_t* mask);

 private:
  struct Member {
    std::size_t index;
    table::Reference file;
    std::uint32_t events = 0;
  };

  struct Scan {
    bool any_is_ready = false;
    bool needs_kernel = false;
    bool rewards_spinning = false;
  };

  Scan scan(bool will_sleep);
  bool is_kernel_due(Time now) const;
  void hang_bell();
  void take_bell_down();
  int ask_kernel(Duration timeout, const sigset_t* mask);
  int merge();

  alignas(Member) std::array<std::byte, (kSmall + 1) * (sizeof(Member) + sizeof(pollfd))> space_;
  std::pmr::monotonic_buffer_resource arena_{space_.data(), space_.size()};

  std::span<pollfd> entries_;
  std::pmr::vector<Member> members_{&arena_};
  std::pmr::vector<pollfd> for_kernel_{&arena_};  // One for each entry, and then the bell.
  bool has_others_ = false;
  std::unique_ptr<Bell> bell_;
};

}  // namespace weir::posix
