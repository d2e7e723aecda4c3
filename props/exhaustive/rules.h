// What must hold between the two ends in every state.
#pragma once

#include <cstdint>

#include "props/exhaustive/end.h"

namespace weir::props::exhaustive {

// All that the rules need to know of an end and of what is on its way to it.
struct Facts {
  Facts(const EndState& state, const Wire& input);

  Program program;
  std::uint8_t posted_bytes;
  std::uint8_t unread_bytes = 0;
  bool is_released;
  bool input_ended = false;
  bool has_failed = false;
  bool is_writable = false;
  bool awaits_return = false;
  bool lacks_receives;
  bool will_run;  // An event must come, whatever the programs do.
};

// The rule that `end` breaks, or null.
const char* broken_rule(const Facts& end, const Facts& peer);

}  // namespace weir::props::exhaustive
