#include "core/posix/signals.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/posix/libc.h"
#include "core/posix/on_jump.h"

namespace weir::posix {
namespace {

using Action = struct ::sigaction;
using FullHandler = void (*)(int, siginfo_t*, void*);

constexpr int kLastSignal = 64;

// What the program installed. The kernel holds the rest: the mask, and all other flags.
struct Handler {
  std::atomic<FullHandler> function = nullptr;
  std::atomic<int> flags = 0;
};

constinit std::array<Handler, kLastSignal + 1> handlers;
constinit std::atomic<bool> are_allowed = false;
constinit std::atomic<bool> are_installed = false;

std::uint64_t bit(int number) { return std::uint64_t{1} << (number - 1); }

sigset_t to_set(std::uint64_t bits) {
  sigset_t set;
  sigemptyset(&set);
  for (int number = 1; number <= kLastSignal; ++number) {
    if ((bits & bit(number)) != 0) sigaddset(&set, number);
  }
  return set;
}

// A fault cannot be put off.
bool can_wait(int number) {
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT}) {
    if (number == fault) return false;
  }
  return number >= 1 && number <= kLastSignal;
}

void trampoline(int number, siginfo_t* info, void* context);

void defer(int number, siginfo_t* info, ucontext_t& context) {
  const int saved_errno = errno;
  const sigset_t one = to_set(bit(number));
  pthread_sigmask(SIG_BLOCK, &one, nullptr);
  sigaddset(&context.uc_sigmask, number);
  this_thread.deferred |= bit(number);

  if ((static_cast<unsigned>(handlers[number].flags) & SA_RESETHAND) != 0) {
    Action action{};
    libc::sigaction(number, nullptr, &action);
    action.sa_sigaction = trampoline;
    action.sa_flags |= SA_SIGINFO;
    libc::sigaction(number, &action, nullptr);
  }
  libc::syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, info);
  errno = saved_errno;
}

void trampoline(int number, siginfo_t* info, void* context) {
  if (is_inside()) return defer(number, info, *static_cast<ucontext_t*>(context));
  const std::uint64_t before = this_thread.handled;  // The handler's own calls clear it.
  const bool has_call_begun = this_thread.has_call_begun.exchange(false);
  const unsigned outer = this_thread.handlers++;
  {
    const OnJump on_jump([outer] { this_thread.handlers = outer; });
    // As the kernel does, pass all three to a handler that takes one.
    handlers[number].function.load()(number, info, context);
  }
  this_thread.handlers = outer;
  this_thread.has_call_begun = has_call_begun;
  this_thread.handled = before | bit(number);
  this_thread.sleep_limit = {};
  ++this_thread.wakeups;
}

bool needs_trampoline(const Action& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
         action.sa_sigaction != trampoline;
}

Action behind_trampoline(int number, Action action) {
  handlers[number].function = action.sa_sigaction;
  handlers[number].flags = action.sa_flags;
  action.sa_sigaction = trampoline;
  action.sa_flags |= SA_SIGINFO;
  return action;
}

void install_trampoline(int number) {
  Action action{};
  if (libc::sigaction(number, nullptr, &action) != 0 || !needs_trampoline(action)) return;
  action = behind_trampoline(number, action);
  libc::sigaction(number, &action, nullptr);
}

}  // namespace

void BrieflyInside::deliver_deferred() {
  const sigset_t deferred = to_set(this_thread.deferred.exchange(0));
  pthread_sigmask(SIG_UNBLOCK, &deferred, nullptr);
}

Inside::Inside() : errno_(errno) { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }

Inside::~Inside() {
  pthread_setcancelstate(cancel_state_, nullptr);
  errno = errno_;
}

bool Interruptions::ask_for_restart() {
  const std::uint64_t handled = this_thread.handled;
  for (int number = 1; number <= kLastSignal; ++number) {
    if ((handled & bit(number)) == 0) continue;
    Action action{};
    libc::sigaction(number, nullptr, &action);
    if ((action.sa_flags & SA_RESTART) == 0) return false;
  }
  this_thread.handled &= ~handled;
  return handled != 0;
}

bool Interruptions::are_all_in(const sigset_t& mask) {
  const std::uint64_t handled = this_thread.handled;
  for (int number = 1; number <= kLastSignal; ++number) {
    if ((handled & bit(number)) != 0 && sigismember(&mask, number) != 1) return false;
  }
  return true;
}

void allow_trampolines() { are_allowed = true; }

bool has_trampolines() { return are_installed; }

void install_trampolines() {
  if (!are_allowed || are_installed.exchange(true)) return;
  for (int number = 1; number <= kLastSignal; ++number) {
    if (can_wait(number)) install_trampoline(number);
  }
}

int sigaction(int number, const Action* action, Action* previous) {
  if (!are_installed || !can_wait(number)) return libc::sigaction(number, action, previous);
  const BrieflyInside inside;
  const FullHandler old_function = handlers[number].function;
  const int old_flags = handlers[number].flags;

  Action replacement{};
  if (action != nullptr && needs_trampoline(*action)) {
    replacement = behind_trampoline(number, *action);
    action = &replacement;
  }
  if (libc::sigaction(number, action, previous) != 0) return -1;
  if (previous != nullptr && previous->sa_sigaction == trampoline) {
    previous->sa_sigaction = old_function;
    previous->sa_flags = (previous->sa_flags & ~SA_SIGINFO) | (old_flags & SA_SIGINFO);
  }
  return 0;
}

sighandler_t change_handler(sighandler_t (*change)(int, sighandler_t), int number,
                            sighandler_t handler) {
  if (!are_installed || !can_wait(number)) return change(number, handler);
  Action previous{};
  previous.sa_handler = change(number, handler);
  if (previous.sa_sigaction == trampoline) previous.sa_sigaction = handlers[number].function;
  install_trampoline(number);
  return previous.sa_handler;
}

}  // namespace weir::posix
