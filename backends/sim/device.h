#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace weir::sim {

// What one host's device and kernel allow.
struct Device {
  std::uint32_t max_queue_depth = 32768;

  // The driver refuses a larger size, and the backend retries smaller. It may be 0.
  std::uint32_t max_inline_bytes = 828;

  bool is_iwarp = false;

  // As RLIMIT_MEMLOCK: regions count against it, in whole pages of 4 KiB.
  std::size_t locked_memory_bytes = std::numeric_limits<std::size_t>::max();

  // Without it, unsignalled requests that succeeded are flushed too, and a post in the error state
  // is refused or never completes.
  bool flushes_exactly = true;

  // Without it, a destroyed queue pair's completions stay, and the next one gets its number.
  bool purges_completions = true;

  // Of ordinary memory, which Runtime::allocate() hands out.
  std::size_t memory_bytes = std::size_t{16} << 30;

  bool operator==(const Device&) const = default;
};

// What a host holds now. All zero once its program has released everything.
struct Resources {
  std::size_t queue_pairs = 0;
  std::size_t regions = 0;
  std::size_t acceptors = 0;
  std::size_t locked_bytes = 0;
  std::size_t queue_bytes = 0;  // Of the send, receive and completion rings.
  std::size_t completion_queues = 0;
  std::size_t memory_bytes = 0;  // From Runtime::allocate().

  bool operator==(const Resources&) const = default;
};

}  // namespace weir::sim
