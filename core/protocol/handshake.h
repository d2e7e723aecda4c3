#pragma once

#include <variant>

#include "core/protocol/wire.h"
#include "core/transport/events.h"
#include "weir/result.h"

namespace weir::protocol {

// One end's set-up, in either role. The connection manager's events go in, and what the owner must
// do next comes out. The last two steps end it.
class Handshake {
 public:
  // Make the queues, and connect with its greeting.
  struct Connect {};

  struct Open {
    Greeting peer;
    bool is_disconnected;  // A quick peer has connected, perhaps sent, and already left.
  };

  struct Fail {
    Error error;
  };

  using Step = std::variant<Connect, Open, Fail>;

  // It has begun to look for a route.
  static Handshake connector() { return Handshake(Resolving{}); }

  // Its owner makes the queues, and accepts with its greeting.
  static Handshake acceptor(const Greeting& peer) { return Handshake(Accepting{peer}); }

  Step on_event(const transport::Event& event);

 private:
  struct Resolving {};
  struct Connecting {};
  struct Accepting {
    Greeting peer;
  };
  using State = std::variant<Resolving, Connecting, Accepting>;

  explicit Handshake(const State& state) : state_(state) {}

  State state_;
};

}  // namespace weir::protocol
