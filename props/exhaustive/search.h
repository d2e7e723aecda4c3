#pragma once

#include <cstdint>
#include <string>

#include "props/exhaustive/bounds.h"

namespace weir::props::exhaustive {

struct Report {
  std::uint64_t states = 0;
  std::uint64_t views = 0;  // Distinct situations of one end, in each of which the real code ran.
  std::uint64_t transitions = 0;
  std::uint32_t depth = 0;  // Steps to the farthest state.

  // Some one history has all of: every byte received, and at each end that sends, two wraps of the
  // send ring and a credit stall.
  bool has_wrapped_and_stalled = false;
  bool has_gathered = false;  // A send was held with no attempt to post it.
  bool has_released_both = false;
  bool has_returned_buffers = false;
  bool has_declined_recall = false;

  // Empty, or the rule that was broken and a shortest history that breaks it.
  std::string violation;
};

// Visits every state that two streams can reach within the bounds.
Report explore(const Bounds& bounds);

}  // namespace weir::props::exhaustive
