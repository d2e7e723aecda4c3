#include "tools/posix/keeper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/settings/log.h"
#include "tools/posix/libc.h"
#include "tools/posix/life_cycle.h"
#include "tools/posix/signals.h"
#include "tools/posix/socket.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

constinit pid_t keeper = 0;

[[noreturn]] void end_as(int status) {
  finish_process();
  if (WIFSIGNALED(status)) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    const struct sigaction by_default {};
    libc::sigaction(WTERMSIG(status), &by_default, nullptr);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    raise(WTERMSIG(status));
  }
  for (;;) libc::syscall(SYS_exit_group, WEXITSTATUS(status));
}

// To the rest of the system, this process goes on being the program.
[[noreturn]] void stand_in_for(pid_t program, const sigset_t& signals) {
  settings::log("staying to relay connections for process {}", program);
  posix::close_range(0, ~0U, 0);
  for (int status = 0;;) {
    if (waitpid(program, &status, WNOHANG) == program) end_as(status);
    siginfo_t info{};
    const int number = sigwaitinfo(&signals, &info);
    // What the terminal sends reaches the program by itself.
    const bool is_sent = info.si_code <= SI_USER && info.si_pid != program;
    if (number > 0 && (is_sent || number == SIGALRM)) kill(program, number);
  }
}

}  // namespace

bool owns_connections() {
  const Inside inside;
  return std::ranges::any_of(table::all_files(), [](const table::Reference& file) {
    return file.as<Socket>() != nullptr && file.as<Socket>()->owns_connection();
  });
}

void die_with_keeper() {
  if (keeper != 0 && keeper == getppid()) libc::syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
}

int go_on_in_child(const std::function<int()>& step) {
  std::array<int, 2> pipe{};
  if (pipe2(pipe.data(), O_CLOEXEC) != 0) return -1;
  sigset_t signals;
  sigset_t previous_mask;
  sigfillset(&signals);
  for (const int stop : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&signals, stop);
  pthread_sigmask(SIG_BLOCK, &signals, &previous_mask);
  const struct sigaction by_default {};
  struct sigaction previous_action {};
  libc::sigaction(SIGCHLD, &by_default, &previous_action);
  const auto restore_signals = [&] {
    libc::sigaction(SIGCHLD, &previous_action, nullptr);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
  };

  const pid_t program = fork();
  int error = errno;
  if (program == 0) {
    keeper = getppid();
    libc::close(pipe[0]);
    die_with_keeper();
    restore_signals();
    if (step() == 0) return libc::close(pipe[1]);
    libc::write(pipe[1], &errno, sizeof errno);
    libc::syscall(SYS_exit_group, EXIT_FAILURE);
  }
  libc::close(pipe[1]);
  if (program > 0 && libc::read(pipe[0], &error, sizeof error) == 0) stand_in_for(program, signals);

  libc::close(pipe[0]);
  if (program > 0) waitpid(program, nullptr, 0);
  restore_signals();
  return to_libc(-error);
}

}  // namespace weir::posix
