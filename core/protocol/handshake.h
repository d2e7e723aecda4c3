#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>

#include "core/protocol/referral.h"
#include "core/protocol/wire.h"
#include "core/transport/events.h"
#include "weir/result.h"

namespace weir::protocol {

// One end's set-up, in either role. The connection manager's events go in, and what the owner must
// do next comes out. The last two steps end it.
class Handshake {
 public:
  // Make the queues, and connect with private_data().
  struct Connect {};

  struct Open {
    Greeting peer;
    bool is_disconnected;  // A quick peer has connected, perhaps sent, and already left.
  };

  struct Fail {
    Error error;
    // From a Weir listener, if this end follows referrals: the port to try instead, or zero if the
    // listener is full.
    std::optional<std::uint16_t> referral{};
  };

  using Step = std::variant<Connect, Open, Fail>;

  struct PrivateData {
    std::array<std::byte, Greeting::kBytes + Referral::kBytes> room{};
    std::size_t size = 0;

    [[nodiscard]] std::span<const std::byte> bytes() const { return std::span(room).first(size); }
  };

  // It has begun to look for a route.
  static Handshake connector(bool follows_referrals) {
    return Handshake(Resolving{follows_referrals});
  }

  // Its owner makes the queues, and accepts with private_data().
  static Handshake acceptor(const Greeting& peer) { return Handshake(Accepting{peer}); }

  Step on_event(const transport::Event& event);

  [[nodiscard]] PrivateData private_data(const Greeting& own) const;

 private:
  struct Resolving {
    bool follows_referrals;
  };
  struct Connecting {
    bool follows_referrals;
  };
  struct Accepting {
    Greeting peer;
  };
  using State = std::variant<Resolving, Connecting, Accepting>;

  explicit Handshake(const State& state) : state_(state) {}

  [[nodiscard]] bool follows_referrals() const;

  State state_;
};

}  // namespace weir::protocol
