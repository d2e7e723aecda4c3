#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "core/transport/runtime.h"

namespace weir::sockets {

// Lets the progress task see, without the connection's lock, that a burst needs no help. A look
// with the lock pulls all the connection's state to another core, which costs the sender hundreds
// of messages. This pulls one cache line.
class alignas(64) Pulse {
 public:
  // For the sender, whenever it has gathered bytes. Either count may wrap.
  void beat(std::uint32_t sent, std::uint32_t posted) {
    sent_.store(sent, std::memory_order_relaxed);
    posted_.store(posted, std::memory_order_relaxed);
  }

  // Whether the sender has itself posted since the last call, and is still gathering. Then no byte
  // has been held for long, and none is a burst's last.
  bool is_racing(transport::Runtime& runtime) {
    const std::uint32_t posted = posted_.load(std::memory_order_relaxed);
    if (posted == posted_before_) return false;
    posted_before_ = posted;
    const std::uint32_t sent = sent_.load(std::memory_order_relaxed);
    for (const auto end = runtime.now() + kWatchTime; runtime.now() < end;) runtime.pause();
    return sent != sent_.load(std::memory_order_relaxed);
  }

  // After a look with the lock, whose own post does not count.
  void rest_at(std::uint32_t posted) {
    posted_before_ = posted;
    posted_.store(posted, std::memory_order_relaxed);
  }

 private:
  static constexpr std::chrono::microseconds kWatchTime{2};

  std::atomic<std::uint32_t> sent_ = 0;
  std::atomic<std::uint32_t> posted_ = 0;
  std::uint32_t posted_before_ = 0;  // The progress task's own.
};

}  // namespace weir::sockets
