// What a socket call may return, given all that both ends have done. Linux TCP is the model.
// Each check runs once the call has returned, before its bytes are entered in the ledger.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "props/checkers/findings.h"
#include "props/checkers/ledger.h"
#include "weir/options.h"
#include "weir/result.h"
#include "weir/socket.h"
#include "weir/stack.h"

namespace weir::props {

// How late a time-out may be: more than a late wake-up, if the task is not also preempted.
inline constexpr Duration kTimeOutSlack = std::chrono::milliseconds(1);

struct Call {
  Ledger before;  // This end's, as the call began.
  std::size_t bytes = 0;
  Flags flags{};
  Duration timeout = kForever;
  Duration elapsed{};
  Duration slack = kTimeOutSlack;

  [[nodiscard]] bool ran_out_of_time() const { return flags.dont_wait || elapsed >= timeout; }
};

void check_send(Judge& judge, Ends ends, const Call& call, const Result<std::size_t>& result,
                std::size_t send_ring_bytes);

// `bytes` are those that it returned.
void check_receive(Judge& judge, Ends ends, const Call& call, const Result<std::size_t>& result,
                   std::span<const std::byte> bytes);

void check_drain(Judge& judge, Ends ends, const Call& call, const Status& status);

void check_poll(Judge& judge, Ends ends, const Call& call, Readiness wanted, Readiness ready);

}  // namespace weir::props
