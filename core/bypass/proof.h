#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/bypass/rdma_wire.h"
#include "core/transport/path.h"
#include "weir/address.h"

namespace weir::bypass {

// What the two ends of one queue pair must agree on. A relay has queue pairs of its own, so the
// true ends would disagree. What is not known yet is zero.
struct Transcript {
  struct End {
    Address tcp;
    transport::Gid gid{};
    std::uint32_t queue_pair = 0;
    wire::Nonce nonce{};
  };

  End dialler;
  End listener;
  wire::Tag link{};  // For a redial: the tag of the first answer.
};

// Whether two addresses have the same IP address and port. Each host numbers its scopes itself.
bool is_same_place(const Address& one, const Address& other);

// Makes and checks the tags of a handshake: HMAC-SHA-256, cut to 128 bits.
class Key {
 public:
  enum class Step : std::uint8_t { kDial, kAnswer, kDiallersHello, kListenersHello };

  explicit Key(std::span<const std::byte> secret);
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;
  ~Key();

  // A tag covers all of `hello` but its own place.
  [[nodiscard]] wire::Tag sign(Step step, const Transcript& transcript,
                               const wire::Hello& hello = {}) const;
  [[nodiscard]] bool verify(const wire::Tag& tag, Step step, const Transcript& transcript,
                            const wire::Hello& hello = {}) const;

 private:
  std::array<unsigned char, 32> derived_{};
};

}  // namespace weir::bypass
