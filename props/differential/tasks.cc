#include "props/differential/tasks.h"

#include <grp.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "props/differential/warm_up.h"

namespace weir::differential {
namespace {

int counted = 0;

bool is_asleep(pid_t task) {
  char text[256];
  std::snprintf(text, sizeof text, "/proc/%d/task/%d/stat", task, task);
  FILE* file = std::fopen(text, "re");
  if (file == nullptr) return true;  // It has ended, which its record will show.
  const bool asleep =
      std::fgets(text, sizeof text, file) == nullptr || std::strstr(text, ") S ") != nullptr;
  std::fclose(file);
  return asleep;
}

void repeat_alarm(long microseconds) {
  const itimerval timer{{0, microseconds}, {0, microseconds}};
  MUST(setitimer(ITIMER_REAL, &timer, nullptr));
}

long milliseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

}  // namespace

void await_asleep(pid_t task) {
  // One look could catch it waiting for a lock on its way.
  int looks = 0;
  await_that([&] {
    looks = is_asleep(task) ? looks + 1 : 0;
    return looks == 8;
  });
}

pthread_t start_thread(void* (*body)(void*), void* argument) {
  sigset_t alarm;
  sigset_t before;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  pthread_sigmask(SIG_BLOCK, &alarm, &before);
  pthread_t thread{};
  errno = pthread_create(&thread, nullptr, body, argument);
  if (errno != 0) give_up("pthread_create");
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

Command::Command(const char* program) {
  std::copy_n(own_arguments, 4, arguments);
  arguments[1] = name;
  arguments[4] = nullptr;
  std::snprintf(name, sizeof name, "program.%s", program);
}

void become(const char* program) {
  execv(Command::kPath, Command(program).arguments);
  give_up(program);
}

void restart_with(const char* variable, const char* value) {
  const char* present = std::getenv(variable);
  if (!run_has_bypasses() || (present != nullptr && std::strcmp(present, value) == 0)) return;
  MUST(unsetenv("WEIR_LOG"));
  MUST(setenv(variable, value, 1));
  MUST(execv(Command::kPath, own_arguments));
}

void require_root() {
  int status = 0;
  MUST(waitpid(in_child([] { _exit(getuid() == 0 && setuid(kNobody) == 0 ? 0 : 1); }), &status, 0));
  if (status != 0) skip("it needs root");
}

void become_user(uid_t user) {
  MUST(setgroups(0, nullptr));
  MUST(setgid(user));
  MUST(setuid(user));
}

void stop(pid_t child) {
  MUST(kill(child, SIGSTOP));
  MUST(waitpid(child, nullptr, WUNTRACED));
}

Gate::Gate() { MUST(pipe(ends_)); }

void Gate::open() const { MUST(write(ends_[1], "", 1)); }

void Gate::pass() const {
  char token = 0;
  MUST(read(ends_[0], &token, 1));
}

void count_signal(int number, int flags) {
  struct sigaction action {};
  action.sa_handler = [](int) { __atomic_add_fetch(&counted, 1, __ATOMIC_RELAXED); };
  action.sa_flags = flags;
  MUST(sigaction(number, &action, nullptr));
}

int signals_counted() { return __atomic_load_n(&counted, __ATOMIC_RELAXED); }

Interruptions::Interruptions(int flags) {
  count_signal(SIGALRM, flags);
  repeat_alarm(20000);
}

Interruptions::~Interruptions() { repeat_alarm(0); }

Stopwatch::Stopwatch() : start_(milliseconds_now()) {}

bool Stopwatch::ran_for(int milliseconds) const {
  constexpr int kLongestTick = 10;
  return milliseconds_now() - start_ >= milliseconds - kLongestTick;
}

}  // namespace weir::differential
