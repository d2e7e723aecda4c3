#pragma once

#include <cstdint>

namespace weir::sim {

// What one adapter has done since the run began.
struct Counters {
  std::uint64_t doorbells = 0;          // Of send queues, BlueFlame posts included.
  std::uint64_t blueflame_posts = 0;    // Doorbells that carried the whole request.
  std::uint64_t blueflame_ignored = 0;  // Of those, the ones that were fetched all the same.
  std::uint64_t work_requests = 0;      // Send WQEs that the adapter decoded.
  std::uint64_t inline_wraps = 0;       // WQEs whose inline data crossed the ring's end.
  std::uint64_t packets = 0;            // Sent, with retransmissions and without ACKs and NAKs.
  std::uint64_t retransmissions = 0;    // Packets that had been sent before.
  std::uint64_t ack_timeouts = 0;
  std::uint64_t duplicates = 0;     // Packets received that had already been executed.
  std::uint64_t sequence_naks = 0;  // Sent, on a gap.
  std::uint64_t rnr_naks = 0;       // Sent, because no receive was posted.
  std::uint64_t false_rnr_naks = 0;
  std::uint64_t torn_placements = 0;
  std::uint64_t completions = 0;
  std::uint64_t completion_events = 0;
  std::uint64_t cq_overruns = 0;
  std::uint64_t protection_errors = 0;  // A bad key, range, permission or domain, found here.

  Counters& operator+=(const Counters& other);
  bool operator==(const Counters&) const = default;
};

}  // namespace weir::sim
