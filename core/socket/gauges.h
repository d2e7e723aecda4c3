#pragma once

#include <atomic>
#include <cstdint>

namespace weir::sockets {

// Figures that a connection keeps current for a reader that takes no lock, such as another process.
// They are read and written with relaxed order, and need not agree with each other.
struct Gauges {
  std::atomic<std::uint64_t> bytes_sent = 0;
  std::atomic<std::uint64_t> bytes_received = 0;
  std::atomic<std::uint64_t> credit_stalls = 0;
  std::atomic<std::uint32_t> credits = 0;  // Messages that the peer lets this end send now.
  std::atomic<std::uint32_t> unread_bytes = 0;
  std::atomic<std::uint32_t> unsent_bytes = 0;
};

}  // namespace weir::sockets
