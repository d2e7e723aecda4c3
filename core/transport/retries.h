#pragma once

#include <chrono>
#include <cstdint>

#include "weir/fabric.h"

namespace weir::transport {

// A reliable queue pair's retry attributes, in the encodings of ibv_qp_attr. Every backend asks its
// adapter for these.
struct Retries {
  static constexpr std::chrono::nanoseconds kTimeoutUnit{4096};
  static constexpr std::uint8_t kMaxTimeoutExponent = 31;

  // A silent peer is given up after seven waits of 0.54 s: about four seconds, and not the
  // connection manager's usual seventeen. Soft-RoCE would take a count of 7 for "for ever".
  std::uint8_t timeout_exponent = 17;
  std::uint8_t retry_count = 6;

  // How long the peer pauses when it finds no receive here: 2.56 ms. The connection manager's
  // 655 ms would stall the stream behind every control message that comes early.
  std::uint8_t rnr_timer_code = 16;
  std::uint8_t rnr_retry_count = 7;  // For ever.

  static constexpr Retries of(const FabricOptions& fabric) {
    Retries retries;
    if (!fabric.ack_timeout) return retries;
    retries.timeout_exponent = 1;  // Zero would mean no time-out at all.
    while (retries.ack_timeout() < *fabric.ack_timeout &&
           retries.timeout_exponent < kMaxTimeoutExponent) {
      ++retries.timeout_exponent;
    }
    return retries;
  }

  [[nodiscard]] constexpr std::chrono::nanoseconds ack_timeout() const {
    return kTimeoutUnit * (std::int64_t{1} << timeout_exponent);
  }
};

}  // namespace weir::transport
