// libc's names for signal handlers, and for starting and ending processes. exit() needs none: it
// runs Weir's handler by itself.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/single_threaded.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdlib>
#include <utility>

#include "core/posix/calls.h"
#include "core/posix/libc.h"
#include "core/posix/life_cycle.h"
#include "core/posix/own_threads.h"
#include "core/posix/signals.h"
#include "core/settings/settings.h"
#include "tools/preload/export.h"
#include "tools/preload/streams.h"

extern "C" void* __dso_handle;  // NOLINT(bugprone-reserved-identifier): it names this library.

namespace weir::preload {
namespace {

WEIR_LIBC(_exit, void(int));
WEIR_LIBC(daemon, int(int, int));
WEIR_LIBC(signal, sighandler_t(int, sighandler_t));
WEIR_LIBC(sigset, sighandler_t(int, sighandler_t));
WEIR_LIBC(sysv_signal, sighandler_t(int, sighandler_t));
WEIR_LIBC(fork, pid_t());
// NOLINTBEGIN(bugprone-reserved-identifier)
WEIR_LIBC(_Fork, pid_t());
WEIR_LIBC(__register_atfork, int(void (*)(), void (*)(), void (*)(), void*));
// NOLINTEND(bugprone-reserved-identifier)
WEIR_LIBC(clone, int(int (*)(void*), void*, int, void*, ...));
WEIR_LIBC(pthread_exit, void(void*));

constinit std::atomic<bool> has_fork_handlers = false;  // Apart from Weir's.

[[gnu::constructor]] void start() {
  posix::allow_trampolines();
  {
    // Before the program drops its rights, or changes its root.
    const posix::Inside inside;
    const settings::Settings& settings = settings::current();
    if (settings.allows_rdma && !settings.require_rdma) static_cast<void>(settings::key());
  }
  posix::adopt_inherited();
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) follow_standard_stream(fd);
  at_quick_exit(posix::finish_process);  // The first to be registered runs last.
}

}  // namespace

WEIR_EXPORT(int, sigaction,
            (int number, const struct sigaction* action, struct sigaction* previous)) {
  return posix::sigaction(number, action, previous);
}
WEIR_EXPORT(sighandler_t, signal, (int number, sighandler_t handler)) {
  return posix::change_handler(signal, number, handler);
}
WEIR_EXPORT(sighandler_t, bsd_signal, (int number, sighandler_t handler)) {
  return posix::change_handler(signal, number, handler);
}
WEIR_EXPORT(sighandler_t, sysv_signal, (int number, sighandler_t handler)) {
  return posix::change_handler(sysv_signal, number, handler);
}
WEIR_EXPORT(sighandler_t, __sysv_signal, (int number, sighandler_t handler)) {
  return posix::change_handler(sysv_signal, number, handler);
}
WEIR_EXPORT(sighandler_t, sigset, (int number, sighandler_t handler)) {
  return posix::change_handler(sigset, number, handler);
}

WEIR_EXPORT(void, _exit, (int status)) {
  posix::finish_process();
  _exit(status);
}
WEIR_EXPORT(void, _Exit, (int status)) { weir__exit(status); }

// libc's would end the parent without draining.
WEIR_EXPORT(int, daemon, (int keeps_folder, int keeps_streams)) {
  if (!posix::has_started()) return daemon(keeps_folder, keeps_streams);
  const pid_t child = fork();
  if (child > 0) weir__exit(0);
  if (child < 0 || setsid() < 0 || (keeps_folder == 0 && chdir("/") != 0)) return -1;
  if (keeps_streams != 0) return 0;
  const int nothing = open("/dev/null", O_RDWR);
  if (nothing < 0) return -1;
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix::dup2(nothing, stream);
  if (nothing > STDERR_FILENO) posix::close(nothing);
  return 0;
}

#ifndef __SANITIZE_THREAD__  // It calls this before it can run the code that it has instrumented.
WEIR_EXPORT(int, __register_atfork,
            (void (*prepare)(), void (*parent)(), void (*child)(), void* library)) {
  posix::install_fork_handlers();
  if (library != &__dso_handle) has_fork_handlers = true;
  return __register_atfork(prepare, parent, child, library);
}
#endif

WEIR_EXPORT(pid_t, _Fork, ()) {
  return static_cast<pid_t>(posix::fork_without_handlers([] { return _Fork(); }));
}

// Once a process has had a second thread, libc's fork() takes malloc's locks. A signal handler may
// have interrupted their holder, and a program with one thread has no reason to expect that.
WEIR_EXPORT(pid_t, fork, ()) {
  const bool avoids_locks = posix::is_in_handler() && !has_fork_handlers &&
                            __libc_single_threaded == 0 && !posix::has_other_threads();
  return avoids_locks ? weir__Fork() : fork();
}

// Nothing says how many arguments there are, so all three are read, as libc does.
[[gnu::no_sanitize_address]] int weir_clone(int (*body)(void*), void* stack, int flags,
                                            void* argument, ...) __asm__("clone");
int weir_clone(int (*body)(void*), void* stack, int flags, void* argument, ...) {
  va_list rest;
  va_start(rest, argument);
  void* const parent_id = va_arg(rest, void*);
  void* const storage = va_arg(rest, void*);
  void* const child_id = va_arg(rest, void*);
  va_end(rest);
  if ((flags & (CLONE_VM | CLONE_FILES)) != 0 || body == nullptr) {
    return clone(body, stack, flags, argument, parent_id, storage, child_id);
  }
  std::pair start(body, argument);  // The child has a copy of this frame.
  const auto in_child = [](void* given) {
    posix::on_cloned_child();
    const auto [child_body, child_argument] = *static_cast<decltype(start)*>(given);
    const int status = child_body(child_argument);
    posix::finish_process();
    return status;
  };
  return static_cast<int>(posix::fork_without_handlers(
      [&] { return clone(in_child, stack, flags, &start, parent_id, storage, child_id); }));
}

WEIR_EXPORT(void, pthread_exit, (void* result)) {
  if (gettid() == getpid()) posix::note_main_thread_exit();
  pthread_exit(result);
}

}  // namespace weir::preload
