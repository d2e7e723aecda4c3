#pragma once

#include <unistd.h>

#include <cinttypes>
#include <cstdint>
#include <cstdio>

namespace weir::os {

// For the end of a process, when no call is left that could return an error.
inline void report_lost_bytes(std::uint64_t bytes) {
  if (bytes == 0) return;
  dprintf(STDERR_FILENO,
          "weir: %" PRIu64
          " bytes that were sent are lost, because a peer took nothing for two "
          "minutes after the close; check the program at that end\n",
          bytes);
}

}  // namespace weir::os
