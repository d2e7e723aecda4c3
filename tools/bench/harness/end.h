// All that a workload knows of a contender.
#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <thread>

namespace weir::bench {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;
using Duration = std::chrono::nanoseconds;

inline constexpr const char* kPeerLeft =
    "the peer left in the middle of a test; see what it printed";

// One end of a connection. Calls return how many bytes they moved, which is zero only if they
// would have had to wait. A failure, and the end of the stream, are thrown.
class End {
 public:
  virtual ~End() = default;

  virtual std::size_t send(ConstBytes data) = 0;
  virtual std::size_t receive(Bytes room) = 0;
};

inline void send_all(End& end, ConstBytes data) {
  while (!data.empty()) data = data.subspan(end.send(data));
}

inline void receive_all(End& end, Bytes room) {
  while (!room.empty()) room = room.subspan(end.receive(room));
}

// The host's, unless it is simulated.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual Duration now() { return std::chrono::steady_clock::now().time_since_epoch(); }
  virtual void sleep_for(Duration duration) { std::this_thread::sleep_for(duration); }
};

}  // namespace weir::bench
