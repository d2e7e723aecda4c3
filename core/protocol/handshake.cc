#include "core/protocol/handshake.h"

#include "core/protocol/errors.h"
#include "core/transport/assert.h"

namespace weir::protocol {

using transport::EventKind;

Handshake::Step Handshake::on_event(const transport::Event& event) {
  if (event.kind == EventKind::kFailed) return Fail{event.error.error()};
  if (std::holds_alternative<Resolving>(state_)) {
    WEIR_ASSERT(event.kind == EventKind::kRouteResolved);
    state_ = Connecting{};
    return Connect{};
  }
  if (const auto* accepting = std::get_if<Accepting>(&state_)) {
    return Open{accepting->peer, event.kind == EventKind::kDisconnected};
  }
  if (event.kind != EventKind::kEstablished) return Fail{kReset};
  const Result<Greeting> peer = Greeting::decode(event.private_data);
  if (!peer) return Fail{peer.error()};
  return Open{*peer, false};
}

}  // namespace weir::protocol
