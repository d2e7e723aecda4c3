// What the two ends of one direction tell each other, so that its bytes can move from a TCP stream
// to a bypass beside it, and back. Nothing is ever written on the TCP stream but the program's
// bytes.
//
// The reader grants a *turn*. The sender may begin it, puts bytes on the bypass, and ends it. The
// reader grants the next only when it has read the last.
//
// A *notice* is all that an end has to say, and replaces the one before. So it needs no credit, and
// after a redial the latest is just sent again. It has *landed* once it is in the peer's memory,
// behind the bytes that it counts. That takes only the peer's adapter, so no end need ever wait for
// a peer that is stopped. In shared memory a notice lands as it is stored.
#pragma once

#include <cstdint>

namespace weir::protocol {

struct SenderNotice {
  enum class Stage : std::uint8_t {
    kEnded,
    kOpen,
    kRetired,  // Ended, and no turn will follow.
  };

  std::uint64_t turn = 0;     // The last that was begun.
  std::uint64_t tcp_end = 0;  // The bytes on TCP that come before it.
  std::uint64_t sent = 0;     // On the bypass, in all turns.
  Stage stage = Stage::kEnded;

  bool operator==(const SenderNotice&) const = default;
};

struct ReaderNotice {
  enum class Stage : std::uint8_t {
    kReading,
    kRecalled,  // It asks the sender to retire.
    kLeft,      // It takes no byte beyond `taken`.
  };

  std::uint64_t turn = 0;   // The last that was granted.
  std::uint64_t limit = 0;  // There is room for so many bytes, in all turns.
  std::uint64_t taken = 0;  // Once it has left.
  Stage stage = Stage::kReading;

  bool operator==(const ReaderNotice&) const = default;
};

}  // namespace weir::protocol
