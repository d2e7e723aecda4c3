// Threads, processes, signals and time for cases. Only one task may write the record at a time.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <csignal>

#include "props/differential/record.h"

namespace weir::differential {

template <typename Condition>
void await_that(Condition holds) {
  while (!holds()) usleep(2000);
}

// Waits until that thread or process sleeps in the kernel, and stays asleep.
void await_asleep(pid_t task);

// Starts a thread that leaves SIGALRM to the main one.
pthread_t start_thread(void* (*body)(void*), void* argument);

template <typename Body>
class Thread {
 public:
  explicit Thread(Body body) : body_(body), thread_(start_thread(run, this)) {}
  Thread(const Thread&) = delete;
  ~Thread() { join(); }

  void join() {
    if (!joined_) pthread_join(thread_, &result_);
    joined_ = true;
  }

  // Cancels the thread, and says whether that is what ended it.
  bool cancel() {
    pthread_cancel(thread_);
    join();
    return result_ == PTHREAD_CANCELED;
  }

  void await_blocked() const {
    await_that([this] { return __atomic_load_n(&id_, __ATOMIC_ACQUIRE) != 0; });
    await_asleep(id_);
  }

 private:
  static void* run(void* argument) {
    auto* self = static_cast<Thread*>(argument);
    __atomic_store_n(&self->id_, gettid(), __ATOMIC_RELEASE);
    self->body_();
    return nullptr;
  }

  Body body_;
  pid_t id_ = 0;
  bool joined_ = false;
  void* result_ = nullptr;
  pthread_t thread_;
};

// Acts from another thread, once the calling thread has blocked.
template <typename Action>
auto once_blocked(Action action) {
  return Thread([action, caller = gettid()] {
    await_asleep(caller);
    action();
  });
}

// Runs the body in a forked child, which then leaves by _exit(0).
template <typename Body>
pid_t in_child(Body body) {
  const pid_t child = MUST(fork());
  if (child != 0) return child;
  body();
  _exit(0);
}

// Of this process: the program, the case and the two addresses.
inline char** own_arguments = nullptr;

// The arguments that make this executable run a PROGRAM.
struct Command {
  explicit Command(const char* program);

  static constexpr const char* kPath = "/proc/self/exe";
  char name[64];
  char* arguments[5];
};

[[noreturn]] void become(const char* program);

// In a run that has bypasses, starts the case afresh unless the variable has that value. Weir's
// log no longer reaches the runner.
void restart_with(const char* variable, const char* value);

// Two users who are not root, and have no files.
inline constexpr uid_t kNobody = 65534;
inline constexpr uid_t kSomebody = 65533;

// Skips the case unless it can become those users.
void require_root();
void become_user(uid_t user);

// Stops a child, and waits until it has stopped.
void stop(pid_t child);

// Lets one process wait for another, without a socket.
class Gate {
 public:
  Gate();
  void open() const;
  void pass() const;

 private:
  int ends_[2];
};

// Installs a handler that counts the signal.
void count_signal(int number, int flags = 0);
int signals_counted();

// Sends SIGALRM again and again while it lives, so that one is sure to land inside a blocked call.
class Interruptions {
 public:
  explicit Interruptions(int flags = 0);
  ~Interruptions();
};

// Acts from another thread, once several signals have been counted.
template <typename Action>
auto after_signals(Action action) {
  return Thread([action, enough = signals_counted() + 4] {
    await_that([&] { return signals_counted() >= enough; });
    action();
  });
}

class Stopwatch {
 public:
  Stopwatch();
  // Allows for the kernel's rounding of socket time-outs to its tick.
  bool ran_for(int milliseconds) const;

 private:
  long start_;
};

}  // namespace weir::differential
