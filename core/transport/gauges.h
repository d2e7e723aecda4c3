#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace weir::transport {

// Figures that a connection keeps current for a reader that takes no lock, such as another process.
// They are read and written with relaxed order, and need not agree with each other.
struct Gauges {
  std::atomic<std::uint64_t> bytes_sent = 0;
  std::atomic<std::uint64_t> bytes_received = 0;
  std::atomic<std::uint64_t> credit_stalls = 0;
  std::atomic<std::uint32_t> credits = 0;  // Messages that the peer lets this end send now.
  std::atomic<std::uint32_t> unread_bytes = 0;
  std::atomic<std::uint32_t> unsent_bytes = 0;

  void set_output(std::uint64_t sent, std::uint32_t unsent) {
    bytes_sent.store(sent, std::memory_order_relaxed);
    unsent_bytes.store(unsent, std::memory_order_relaxed);
  }
  void set_input(std::uint64_t received, std::size_t unread) {
    bytes_received.store(received, std::memory_order_relaxed);
    unread_bytes.store(static_cast<std::uint32_t>(unread), std::memory_order_relaxed);
  }
  void set_credit(int available, std::uint64_t stalls) {
    credits.store(static_cast<std::uint32_t>(available), std::memory_order_relaxed);
    credit_stalls.store(stalls, std::memory_order_relaxed);
  }
};

}  // namespace weir::transport
