#pragma once

#include <array>
#include <cstdint>

namespace weir::props::exhaustive {

// The sizes of one end, and what its program may do.
struct EndBounds {
  std::uint8_t send_ring_bytes = 2;
  std::uint8_t receive_ring_bytes = 2;
  std::uint8_t send_depth = 4;
  std::uint8_t grant = 1;
  std::uint8_t inline_data_bytes = 0;

  std::uint8_t bytes_to_send = 0;
  std::uint8_t largest_send = 1;  // Each call tries every size up to these.
  std::uint8_t largest_receive = 1;

  bool may_sleep = true;
  bool has_second_thread = true;  // Which calls while the first sleeps.
  bool may_shut_down = false;
  bool may_close = false;
  bool may_abort = false;
  bool may_drain = false;

  std::uint8_t recalls = 0;  // How often it may ask for its buffers back.
  bool is_tended = false;    // The progress task catches up with whatever comes.
};

// One finite world to explore.
struct Bounds {
  std::array<EndBounds, 2> ends;  // The connector, then the acceptor.
  bool is_iwarp = false;
  bool device_has_inline = true;
  std::uint16_t first_sequence = 0xfffe;

  // Without this, a poll finds the completion of every signalled request that was posted before it.
  bool acknowledges_late = true;

  // Without this, the two queues overtake each other only from one poll to the next, and within a
  // poll the requests come first.
  bool mixes_within_a_poll = false;
};

}  // namespace weir::props::exhaustive
