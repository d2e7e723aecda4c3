// What must hold when nothing is left to happen: no packet, timer or runnable task. Whoever waits
// then waits for ever, so the programs themselves must have given it a reason.
#pragma once

#include <cstddef>

#include "props/checkers/findings.h"
#include "props/checkers/ledger.h"

namespace weir::props {

// Accepted bytes are on their way, unless the peer's program is behind.
void check_nothing_stranded(Judge& judge, Ends ends);

// A call waits until that many bytes have come.
void check_may_wait_for_input(Judge& judge, Ends ends, std::size_t bytes);
void check_may_wait_for_room(Judge& judge, Ends ends);
void check_may_wait_to_drain(Judge& judge, Ends ends);

// What a transport and a runtime have made and not had back.
struct Holdings {
  std::size_t queue_pairs = 0;
  std::size_t completion_queues = 0;
  std::size_t regions = 0;
  std::size_t acceptors = 0;
  std::size_t ordinary_bytes = 0;

  bool operator==(const Holdings&) const = default;
};

// Once every socket and listener is closed.
void check_nothing_held(Judge& judge, const Holdings& holdings);

}  // namespace weir::props
