// The start of each end's arena: what an adapter would keep of its queue pair. Both processes can
// write all of it, so its owner relies on none of it, and the peer checks what it loads.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace weir::shm {

struct ControlPage {
  using Word = std::atomic<std::uint32_t>;

  static constexpr std::size_t kBytes = 4096;
  static constexpr std::uint32_t kMostReceives = 128;
  static constexpr std::size_t kMostRegions = 16;

  // A region that the peer may write. Its key is stored last, and is zero for none.
  struct Window {
    Word key;
    Word offset;
    Word length;
  };

  enum Outcome : std::uint32_t { kSend, kWriteWithImm, kTooShort };

  struct Receive {
    Word offset;
    Word room;

    // The peer's.
    Word outcome;
    Word length;
    Word immediate;
  };

  Word is_stopped;       // The queue pair is in the error state.
  Word awaits_receive;   // A request has found none at the peer.
  Word armings;          // Each change earns one ring of the doorbell.
  Word receives_posted;  // Modulo 2^32, as is the next.
  Word receives_used;    // The peer's.
  std::array<Window, kMostRegions> windows;
  std::array<Receive, kMostReceives> receives;
};

static_assert(sizeof(ControlPage) <= ControlPage::kBytes);

}  // namespace weir::shm
