#pragma once

#include <pthread.h>

// glibc exports these, and declares only their buffer.
extern "C" {
void push_cleanup(_pthread_cleanup_buffer*, void (*)(void*), void*) asm("_pthread_cleanup_push");
void pop_cleanup(_pthread_cleanup_buffer*, int) asm("_pthread_cleanup_pop");
}

namespace weir::posix {

// Runs an action if a signal handler leaves this scope by longjmp(), which skips destructors. That
// is an old way to time a call out. Cancellation may run both the action and the destructors.
template <typename Action>
class OnJump {
 public:
  explicit OnJump(Action action) : action_(action) {
    push_cleanup(
        &buffer_, [](void* given) { (*static_cast<Action*>(given))(); }, &action_);
  }
  OnJump(const OnJump&) = delete;
  OnJump& operator=(const OnJump&) = delete;
  ~OnJump() { pop_cleanup(&buffer_, 0); }

 private:
  Action action_;
  _pthread_cleanup_buffer buffer_;
};

}  // namespace weir::posix
