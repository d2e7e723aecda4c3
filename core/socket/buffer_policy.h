#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "weir/options.h"

namespace weir::sockets {

// How buffers whose size the program left open follow the load. Tests use smaller numbers.
struct BufferPolicy {
  // Each registration is a system call, so the steps are few.
  static constexpr std::size_t kGrowthFactor = 4;

  std::size_t first_send_bytes = std::size_t{16} * 1024;
  std::size_t first_receive_bytes = std::size_t{16} * 1024;

  // Of either ring. Half of it is what a 400 Gbit/s link carries in a 10 µs round trip.
  std::size_t most_bytes = std::size_t{1024} * 1024;

  // What an Intake may hold, and the unit in which it takes memory.
  std::size_t most_intake_bytes = std::size_t{4} * 1024 * 1024;
  std::size_t intake_chunk_bytes = std::size_t{64} * 1024;

  // A receive buffer grows only if it was used up this quickly. Buffers shrink after `idle`.
  Duration quick = std::chrono::milliseconds(100);
  Duration idle = std::chrono::seconds(1);

  // TCP takes megabytes for a peer that is not reading, and some programs depend on that. So a send
  // ring may take one step past `most_bytes` while the process's rings have grown this little.
  [[nodiscard]] bool is_memory_ample(std::size_t grown_bytes, std::size_t limit_bytes) const {
    return grown_bytes + most_bytes * kGrowthFactor <= std::min(most_bytes * 64, limit_bytes / 4);
  }

  // For a send that left `lacking` bytes over. Where memory is not ample, a peer that does not read
  // gets no large ring: the last step comes only once that much has been `sent`.
  [[nodiscard]] std::size_t next_send_bytes(std::size_t bytes, std::size_t lacking,
                                            std::uint64_t sent, bool is_ample) const {
    std::size_t most = sent < most_bytes ? most_bytes / kGrowthFactor : most_bytes;
    if (is_ample) most = most_bytes * kGrowthFactor;
    return std::max(bytes, std::min(most, std::max(bytes * kGrowthFactor, bytes + lacking)));
  }

  // For one of the receive ring's two buffers, which took `lifetime` to be used up.
  [[nodiscard]] std::size_t next_receive_bytes(std::size_t bytes, bool was_tight,
                                               Duration lifetime) const {
    if (lifetime >= idle) return std::min(bytes, (first_receive_bytes + 1) / 2);
    if (!was_tight || lifetime >= quick) return bytes;
    return std::max(bytes, std::min(most_bytes / 2, bytes * kGrowthFactor));
  }
};

}  // namespace weir::sockets
