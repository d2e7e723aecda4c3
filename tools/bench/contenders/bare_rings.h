// The floor for two processes on one host: a ring each way, which checks nothing, never sleeps, and
// knows no end. Each end caches the other's cursor.
#pragma once

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "tools/bench/harness/end.h"
#include "tools/bench/harness/posix.h"

namespace weir::bench {

// Make it before the fork.
struct BareRings {
  // As large as Weir's can grow.
  static constexpr std::size_t kRingBytes = 4 << 20;

  struct Ring {
    alignas(128) std::atomic<std::uint64_t> written;
    alignas(128) std::atomic<std::uint64_t> read;
    alignas(128) std::array<std::byte, kRingBytes> bytes;
  };

  static BareRings& make() {
    void* const memory =
        mmap(nullptr, sizeof(BareRings), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) err(1, "mmap");
    return *static_cast<BareRings*>(memory);
  }

  std::array<Ring, 2> rings;
};

class BareRingEnd final : public End {
 public:
  // On one processor a spin would only keep the peer waiting.
  BareRingEnd(BareRings& shared, bool leads, bool yields)
      : out_(shared.rings[leads ? 0 : 1]), in_(shared.rings[leads ? 1 : 0]), yields_(yields) {
    MUST(madvise(&shared, sizeof shared, MADV_POPULATE_WRITE));  // So that no fault is timed.
  }

  std::size_t send(ConstBytes data) override {
    if (written_ - peer_read_ == kRingBytes) peer_read_ = out_.read.load(std::memory_order_acquire);
    const std::size_t bytes = step(data.size(), kRingBytes - (written_ - peer_read_), written_);
    if (bytes == 0) return wait();
    std::memcpy(&out_.bytes[written_ % kRingBytes], data.data(), bytes);
    out_.written.store(written_ += bytes, std::memory_order_release);
    return bytes;
  }

  std::size_t receive(Bytes room) override {
    if (read_ == peer_written_) peer_written_ = in_.written.load(std::memory_order_acquire);
    const std::size_t bytes = step(room.size(), peer_written_ - read_, read_);
    if (bytes == 0) return wait();
    std::memcpy(room.data(), &in_.bytes[read_ % kRingBytes], bytes);
    in_.read.store(read_ += bytes, std::memory_order_release);
    return bytes;
  }

 private:
  static constexpr std::size_t kRingBytes = BareRings::kRingBytes;

  // So that the two copies of a large message overlap.
  static constexpr std::size_t kStepBytes = 64 << 10;

  static std::size_t step(std::size_t wanted, std::size_t possible, std::uint64_t position) {
    return std::min({wanted, possible, kStepBytes, kRingBytes - position % kRingBytes});
  }

  [[nodiscard]] std::size_t wait() const {
    if (yields_) sched_yield();
    return 0;
  }

  BareRings::Ring& out_;
  BareRings::Ring& in_;
  const bool yields_;
  std::uint64_t written_ = 0;
  std::uint64_t peer_read_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t peer_written_ = 0;
};

}  // namespace weir::bench
