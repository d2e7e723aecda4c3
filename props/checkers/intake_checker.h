#pragma once

#include <cstddef>
#include <cstdint>

#include "props/checkers/findings.h"

namespace weir::props {

// What a host may keep in ordinary memory for programs that are not reading.
struct IntakeLimits {
  std::size_t connection_bytes = 0;
  std::size_t chunk_bytes = 0;
  std::size_t host_bytes = 0;
};

// One end's input that its program has not read.
struct Unread {
  std::uint64_t bytes = 0;
  std::size_t fixed_bytes = 0;       // The size that its program set, or zero.
  std::size_t registered_bytes = 0;  // That the peer may write.
};

// One host's receivers take in what arrives until they meet a limit, and no further.
class IntakeChecker {
 public:
  IntakeChecker(Judge& judge, IntakeLimits limits) : judge_(judge), limits_(limits) {}

  void allocated(std::size_t bytes);
  void freed(std::size_t bytes) { allocated_bytes_ -= bytes; }

  // `end` is the receiver's.
  void check_within_limit(Judge& end, const Unread& unread) const;

  // Nothing is left to happen, and the peer has more to send.
  void check_may_refuse(Judge& end, const Unread& unread) const;

  [[nodiscard]] std::size_t allocated_bytes() const { return allocated_bytes_; }

 private:
  Judge& judge_;
  IntakeLimits limits_;
  std::size_t allocated_bytes_ = 0;
  std::size_t most_allocated_bytes_ = 0;
};

}  // namespace weir::props
