// libc's names for signal handlers, and for starting and ending processes. fork() and exit() need
// none: they run Weir's handlers by themselves.
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "tools/posix/calls.h"
#include "tools/posix/libc.h"
#include "tools/posix/life_cycle.h"
#include "tools/posix/signals.h"
#include "tools/preload/export.h"

namespace weir::preload {
namespace {

WEIR_LIBC(_exit, void(int));
WEIR_LIBC(daemon, int(int, int));
WEIR_LIBC(signal, sighandler_t(int, sighandler_t));
WEIR_LIBC(sigset, sighandler_t(int, sighandler_t));
WEIR_LIBC(sysv_signal, sighandler_t(int, sighandler_t));
WEIR_LIBC(vfork, pid_t());

[[gnu::constructor]] void start() {
  posix::allow_trampolines();
  posix::adopt_inherited();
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

// A child that borrowed this process's memory would change its table of descriptors.
extern "C" [[gnu::visibility("hidden")]] auto weir_choose_vfork() -> pid_t (*)() {
  if (posix::has_started()) return fork;
  return vfork;
}

#if defined(__x86_64__)
// It must jump, as no frame survives vfork()'s two returns.
asm(R"(
  .pushsection .text
  .globl vfork
  .type vfork, @function
vfork:
  endbr64
  push %rax
  call weir_choose_vfork
  pop %rdx
  jmp *%rax
  .size vfork, . - vfork
  .popsection
)");
#else
WEIR_EXPORT(pid_t, vfork, ()) { return fork(); }
#endif

}  // namespace weir::preload
