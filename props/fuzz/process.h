// SystemC allows one kernel in a process, and a scenario may crash it, so runs get processes. This
// is how those are limited, and how they report.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

namespace weir::props {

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
