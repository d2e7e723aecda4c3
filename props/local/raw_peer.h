#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "backends/shm/arena.h"
#include "backends/shm/rendezvous.h"

namespace weir::props::local {

// Overwrites one of the words that an end loads from an arena whose first region is a stream's.
// `place` picks the word. An odd `value` is added to it, since a near miss gets past more checks.
void scribble(std::byte* arena, std::uint16_t place, std::uint64_t value);

// Completes the arena's next receive with this message.
void forge(std::byte* arena, std::uint32_t immediate, std::uint32_t length);

// A connector that keeps no rule, for a port of the test's own.
class RawPeer {
 public:
  explicit RawPeer(std::uint16_t port);

  // What an honest connector would send, and the arena that would go with it.
  [[nodiscard]] shm::Hello hello() const;
  [[nodiscard]] int file() const { return *file_; }

  // Whether the socket took it.
  bool send(std::span<const std::byte> bytes, std::span<const int> descriptors = {});
  bool send(const shm::Hello& hello, int descriptor) {
    return send(std::as_bytes(std::span(&hello, 1)), {&descriptor, 1});
  }

  // Waits for the answer, and maps the listener's arena if it has accepted.
  bool is_accepted();

  // 0 is this end's, and 1 the listener's.
  [[nodiscard]] std::byte* arena(bool side) const {
    return reinterpret_cast<std::byte*>(&(side ? *listeners_ : own_).control());
  }

 private:
  const std::uint16_t port_;
  shm::Descriptors descriptors_;
  shm::Socket socket_;
  shm::Descriptor file_;
  shm::Arena own_;
  std::optional<shm::Arena> listeners_;
};

}  // namespace weir::props::local
