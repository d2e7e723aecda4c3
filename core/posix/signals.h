// Keeps a program's signal handlers out of Weir's critical sections.
//
// A system call is atomic to a handler, so handlers call close(), exit() and longjmp() freely. To
// allow that here, each is run by a trampoline, which puts the signal back, blocked, if the thread
// is inside Weir. The thread unblocks it as it leaves. Neither costs a system call otherwise.
#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

#include "core/posix/kernel_pace.h"

namespace weir::posix {

struct ThreadState {
  std::atomic<unsigned> depth = 0;
  std::atomic<std::uint64_t> deferred = 0;  // Bit n - 1 stands for signal n.
  std::atomic<std::uint64_t> handled = 0;
  unsigned handlers = 0;                     // That are running.
  std::atomic<bool> has_call_begun = false;  // See Interruptions::begin_early().

  // What the kernel is about to sleep by. A handler's return changes both, so that one which comes
  // too late to be noticed before the system call still ends it.
  timespec sleep_limit{};
  std::atomic<std::uint32_t> wakeups = 0;

  // For poll(), which has no object to keep them in.
  KernelPace poll_pace;
  std::uint64_t poll_digest = 0;
};

// Keep it the only one of its model: gold gives a file-local one the offset zero, on top of this.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadState this_thread;

// Whether a call comes from Weir itself, or from a library that Weir called.
inline bool is_inside() { return this_thread.depth.load(std::memory_order_relaxed) != 0; }

// Then libc may be in the middle of anything, such as malloc().
inline bool is_in_handler() { return this_thread.handlers != 0; }

// Marks a stretch that does not wait, and reaches no cancellation point.
class BrieflyInside {
 public:
  BrieflyInside() { add_depth(1); }
  BrieflyInside(const BrieflyInside&) = delete;
  BrieflyInside& operator=(const BrieflyInside&) = delete;
  ~BrieflyInside() {
    if (add_depth(-1U) == 0 && this_thread.deferred.load(std::memory_order_relaxed) != 0) {
      deliver_deferred();
    }
  }

 private:
  static unsigned add_depth(unsigned step) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const unsigned depth = this_thread.depth.load(std::memory_order_relaxed) + step;
    this_thread.depth.store(depth, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return depth;
  }

  static void deliver_deferred();
};

// Marks a stretch that may make any system call. It keeps errno, and cannot be cancelled.
class Inside {
 public:
  Inside();
  ~Inside();

 private:
  BrieflyInside inside_;
  int errno_;
  int cancel_state_ = 0;
};

// The handlers that have run on this thread since a blocking call began.
class Interruptions {
 public:
  Interruptions() {
    if (this_thread.has_call_begun.load(std::memory_order_relaxed)) [[unlikely]] {
      this_thread.has_call_begun = false;
    } else {
      this_thread.handled.store(0, std::memory_order_relaxed);
    }
  }

  // For a call that has moved bytes and has yet to make its Interruptions: they count from now.
  static void begin_early() {
    this_thread.handled = 0;
    this_thread.has_call_begun = true;
  }

  [[nodiscard]] bool any() const { return this_thread.handled != 0; }

  // For a call like ppoll(), which a signal in its mask does not end. `mask` may be null.
  [[nodiscard]] bool any_outside(const sigset_t* mask) const {
    return any() && (mask == nullptr || !are_all_in(*mask));
  }

  // Whether there were some, and all had SA_RESTART. If so, they are forgotten.
  bool ask_for_restart();

 private:
  static bool are_all_in(const sigset_t& mask);
};

// Only a face that sees every change of handler may allow trampolines. They are put in place when
// the first socket is tracked, so a process without one is left as it is.
void allow_trampolines();
void install_trampolines();

int sigaction(int number, const struct sigaction* action, struct sigaction* previous);

// Without them, nothing tells which handler has interrupted a call.
bool has_trampolines();

// Calls one of libc's variants of signal().
sighandler_t change_handler(sighandler_t (*change)(int, sighandler_t), int number,
                            sighandler_t handler);

}  // namespace weir::posix
