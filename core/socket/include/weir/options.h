#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace weir {

using Duration = std::chrono::nanoseconds;

// As a time-out: no limit.
inline constexpr Duration kForever = Duration::max();

// The sizes of one end of a connection. The two ends may differ in all of them. A size outside its
// range is refused with invalid_argument; one that only the device cannot give is clamped.
struct Options {
  static constexpr std::uint32_t kMinQueueSize = 8;
  static constexpr std::uint32_t kMaxQueueSize = 65534;
  static constexpr std::uint32_t kMaxInlineBytes = 1024;
  static constexpr std::size_t kMinBufferBytes = 2;
  static constexpr std::size_t kMaxBufferBytes = std::size_t{1} << 29;

  // As a buffer's size: it starts small, grows under load, and shrinks again. Behind an automatic
  // receive buffer, up to 4 MiB more are kept for a program that is not reading.
  static constexpr std::size_t kAutomatic = 0;

  std::size_t send_buffer_bytes = kAutomatic;
  std::size_t receive_buffer_bytes = kAutomatic;

  // Devices round queues up to a power of two. With the slots that they and Weir add, these just
  // fit.
  std::uint32_t send_queue_size = 63;      // Work requests in flight.
  std::uint32_t receive_queue_size = 120;  // Messages that the peer may send ahead.

  std::uint32_t inline_bytes = 128;  // Sends up to this size travel inside the request.
};

}  // namespace weir
