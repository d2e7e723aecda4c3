#include "props/fuzz/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <system_error>

namespace weir::props {
namespace {

[[noreturn]] void be_child(const std::function<void()>& body, int output, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  // Ctrl-C reaches the whole group. It is for the parent to answer, and is not a crash.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPROF, SIG_DFL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);

  if (output == -1) output = open("/dev/null", O_WRONLY);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(EXIT_FAILURE);
  } catch (...) {
    _exit(EXIT_FAILURE);
  }
  _exit(EXIT_SUCCESS);
}

}  // namespace

Child::Child(const std::function<void()>& body, int output) {
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ == 0) be_child(body, output, parent);
  if (pid_ == -1) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot start a process; use fewer jobs, or raise 'ulimit -u'");
  }
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  reap(0);
}

int Child::wait() { return reap(0).value_or(0); }

std::optional<int> Child::try_wait() { return reap(WNOHANG); }

std::optional<int> Child::reap(int options) {
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid_, &status, options)) == 0) return std::nullopt;
  pid_ = 0;
  return status;
}

void limit_cpu_time(std::chrono::milliseconds limit) {
  const itimerval timer{{}, {limit.count() / 1000, limit.count() % 1000 * 1000}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void Unmap::operator()(void* memory) const { munmap(memory, bytes); }

void* map_shared(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return memory;
}

}  // namespace weir::props
