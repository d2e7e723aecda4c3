// SystemC allows one kernel in a process, and a scenario may crash it, so runs get processes.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <type_traits>

namespace weir::props {

// A forked copy of this process that calls `body` and exits. It is killed with this object, or
// with its parent.
class Child {
 public:
  // Its standard output and error go to `output`, or nowhere if that is -1.
  explicit Child(const std::function<void()>& body, int output = -1);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // These give waitpid's status.
  int wait();
  std::optional<int> try_wait();

 private:
  std::optional<int> reap(int options);

  pid_t pid_;
};

// Ends the calling process with SIGPROF once it has used that much more CPU time.
void limit_cpu_time(std::chrono::milliseconds limit);

struct Unmap {
  std::size_t bytes;
  void operator()(void* memory) const;
};
void* map_shared(std::size_t bytes);

// An object that children forked later share with this process.
template <typename T>
std::unique_ptr<T, Unmap> make_shared_with_children() {
  static_assert(std::is_trivially_destructible_v<T>);
  return {new (map_shared(sizeof(T))) T{}, Unmap{sizeof(T)}};
}

}  // namespace weir::props
