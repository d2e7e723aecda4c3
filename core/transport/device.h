#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/transport/completion_queue.h"
#include "weir/result.h"

namespace weir::transport {

struct DeviceLimits {
  // Any two depths up to this can be created together, and one completion queue holds both.
  std::uint32_t max_queue_depth = 0;
  std::uint32_t max_completions = 0;  // Of one completion queue.
  // An iWARP device has no WriteWithImm, and no service but kReliable.
  bool is_iwarp = false;
  // Without it, the provider makes the flush in software. An unsignalled request that succeeded may
  // then be reported as flushed, and one that is posted in the error state may be refused or never
  // complete. Only a signalled request's own completion tells how it went.
  bool flushes_exactly = true;
  // What all of this process's regions and queues may take together.
  std::size_t locked_memory_bytes = SIZE_MAX;
  std::uint32_t max_fetch_depth = 0;
  bool has_atomics = false;
  // Without it, a completion queue may not be polled during or after the destruction of a queue
  // pair that used it, because the provider's entries point into the queue pair.
  bool shares_completion_queues = true;
};

// An open adapter. It lives for as long as any queue pair or completion queue of its own, and until
// then no other has its address. One that has failed and is opened again is another Device. Any
// task may call it.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual DeviceLimits limits() const = 0;

  // With room for at least `capacity` completions, which is at most the limit. Devices round one
  // more than that up to a power of two.
  virtual Result<std::unique_ptr<CompletionQueue>> create_completion_queue(
      std::uint32_t capacity) = 0;
};

}  // namespace weir::transport
