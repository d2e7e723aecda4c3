// Weir's threads, inside a program that believes all threads are its own.
#pragma once

#include <functional>
#include <memory>

#include "core/transport/runtime.h"

namespace weir::posix {

// For a Runtime: has `runtime` start a thread that is counted, and inside Weir for all its life.
std::unique_ptr<transport::Task> spawn_own_thread(transport::Runtime& runtime, const char* name,
                                                  std::function<void()> body);

// Whether any thread runs but the caller's and Weir's.
bool has_other_threads();

// For a call that needs the caller to be the only thread, once Weir's have been told to end.
void await_own_threads();

// The main thread is about to call pthread_exit(). The process must then end with the program's
// last thread, although Weir's are left.
void note_main_thread_exit();

void forget_own_threads_in_child();

}  // namespace weir::posix
