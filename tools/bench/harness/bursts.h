// What a trial sends, and how it is checked.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "props/pattern/pattern.h"
#include "tools/bench/harness/trial.h"

namespace weir::bench {

// To compare all of a large message costs as much as one of the copies that are being measured. So
// a timed pass checks only its ends, and an untimed pass before it checks every byte.
enum class Check : std::uint8_t { kEveryByte, kEndsOfLarge };

// The bursts of one direction, as both ends know them. Each is a window on the pattern, further on
// than the last, so it costs nothing to make. The window returns after a prime number of steps, so
// bytes left over from a ring's last lap do not pass for new ones.
class Bursts {
 public:
  // The steps are few and short, so that the bytes stay aligned and in the cache.
  explicit Bursts(const Trial& trial);

  // Bursts of one message, each of which begins where the last ended.
  Bursts(std::size_t message_bytes, props::Pattern::Shape shape);

  ConstBytes next();

  // Throws unless this is the next burst.
  void verify(ConstBytes burst, Check check);

  [[nodiscard]] std::size_t message_bytes() const { return message_bytes_; }
  [[nodiscard]] std::size_t burst_bytes() const { return burst_bytes_; }

 private:
  std::size_t message_bytes_;
  std::size_t burst_bytes_;
  std::size_t step_;
  std::size_t period_;
  std::size_t offset_ = 0;  // Below period_.
  std::vector<std::byte> table_;
};

// A trial's first pass checks every byte, and warms caches and buffers. Its length does not follow
// the trial's count, so the difference between two counts is the timed pass's alone.
inline std::uint64_t untimed_bursts(const Trial& trial) {
  constexpr std::uint64_t kWarmingBytes = 8 << 20;
  constexpr std::uint64_t kWarmingMessages = 2048;
  const std::uint64_t messages = std::min(kWarmingBytes / trial.bytes, kWarmingMessages);
  if (trial.kind == Trial::Kind::kConnect) return 0;
  return trial.kind == Trial::Kind::kTail ? 2 : messages / trial.burst + 1;
}

// That the leader sends, in both passes.
inline std::uint64_t messages_in(const Trial& trial) {
  return (untimed_bursts(trial) + trial.count) * trial.burst;
}

// Calls pass(bursts, check) twice, and returns what the second gives.
template <typename Pass>
auto in_two_passes(const Trial& trial, Pass pass) {
  pass(untimed_bursts(trial), Check::kEveryByte);
  return pass(std::uint64_t{trial.count}, Check::kEndsOfLarge);
}

}  // namespace weir::bench
