#pragma once

#include <functional>
#include <memory>

namespace weir::sim {

// A coroutine with a stack, an errno and exceptions in flight of its own.
//
// SystemC's threads would not do for users' code: they share exception state, they leave ASan with
// the wrong stack bounds, and each costs system calls to make. These are kept for reuse. Only the
// thread that holds the Kernel may use them.
class Fiber {
 public:
  explicit Fiber(std::function<void()> body);  // It must not throw, and starts at resume().
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();  // It does not unwind a body that has not returned.

  void resume();   // From outside any fiber. It returns when the body suspends or returns.
  void suspend();  // From the body.

  [[nodiscard]] bool has_returned() const;

 private:
  class Stack;
  std::unique_ptr<Stack> stack_;
};

}  // namespace weir::sim
