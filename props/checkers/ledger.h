#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <system_error>

namespace weir::props {

// What has been done to a host.
enum class Fate : std::uint8_t { kHealthy, kKilled, kDeviceFailed, kCutOff };

// The facts about one end of a connection by which its socket's calls are judged. Byte counts are
// offsets in a stream.
struct Ledger {
  static constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();
  std::uint32_t stream = 0;  // The number of the pattern that it sends.
  Fate fate = Fate::kHealthy;

  // What its program has done. A flag is set as the call begins.
  std::optional<std::size_t> receive_buffer_bytes{};  // Zero if it left that open.
  std::uint64_t offered = 0;  // Accepted, or part of a send that has not returned.
  std::uint64_t accepted = 0;
  std::uint64_t read = 0;
  std::uint32_t calls = 0;    // That have not returned.
  bool is_consuming = false;  // In a receive that takes what comes.
  bool output_shut = false;   // By shutdown(), close() or exit.
  bool input_shut = false;
  std::uint64_t input_limit = kNoLimit;  // What had arrived when both directions were shut down.
  bool closed = false;
  bool aborted = false;
  bool exited = false;
  bool saw_clean_end = false;
  std::errc first_error{};

  // What its queue pair has done.
  std::uint64_t posted = 0;
  std::uint64_t acknowledged = 0;
  std::uint64_t arrived = 0;  // Announced by completions that a task of its host has polled.
  bool gave_up = false;       // Closed, and ended the drain after waiting long for the peer.
  std::chrono::nanoseconds kernel_time{};  // Spent registering memory and disconnecting.
};

// Both ends of a connection, seen from one.
struct Ends {
  const Ledger& self;
  const Ledger& peer;

  [[nodiscard]] bool is_struck() const {
    return self.fate != Fate::kHealthy || peer.fate != Fate::kHealthy;
  }

  // Nothing tells this end what has become of the other.
  [[nodiscard]] bool is_deaf() const {
    return self.fate == Fate::kCutOff || peer.fate == Fate::kCutOff ||
           peer.fate == Fate::kDeviceFailed;
  }

  // The peer's program is behind, so flow control may hold this end back.
  [[nodiscard]] bool is_backed_up() const { return self.posted > peer.read && !peer.is_consuming; }

  // As in TCP, an end that has shut down both directions answers more input with a reset.
  [[nodiscard]] bool may_refuse_input() const { return peer.offered > self.input_limit; }

  // So does one that closes with bytes unread, or is sent bytes once closed.
  [[nodiscard]] bool may_be_reset() const {
    return is_struck() || peer.aborted || peer.gave_up ||
           (peer.closed && self.offered > peer.read) || may_refuse_input() ||
           Ends{peer, self}.may_refuse_input();
  }
};

}  // namespace weir::props
