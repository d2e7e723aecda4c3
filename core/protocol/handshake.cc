#include "core/protocol/handshake.h"

#include <algorithm>

#include "core/protocol/errors.h"
#include "core/transport/assert.h"

namespace weir::protocol {

using transport::EventKind;

Handshake::Step Handshake::on_event(const transport::Event& event) {
  if (event.kind == EventKind::kFailed) {
    const std::optional<Referral> referral = Referral::decode(event.private_data);
    if (referral && follows_referrals()) return Fail{event.error.error(), referral->port};
    return Fail{event.error.error()};
  }
  if (const auto* resolving = std::get_if<Resolving>(&state_)) {
    WEIR_ASSERT(event.kind == EventKind::kRouteResolved);
    state_ = Connecting{resolving->follows_referrals};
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

Handshake::PrivateData Handshake::private_data(const Greeting& own) const {
  WEIR_ASSERT(!std::holds_alternative<Resolving>(state_));
  PrivateData data{.size = Greeting::kBytes};
  std::ranges::copy(own.encode(), data.room.begin());
  if (!follows_referrals()) return data;
  std::ranges::copy(Referral{}.encode(), &data.room[Greeting::kBytes]);
  data.size += Referral::kBytes;
  return data;
}

bool Handshake::follows_referrals() const {
  const auto* connecting = std::get_if<Connecting>(&state_);
  return connecting != nullptr && connecting->follows_referrals;
}

}  // namespace weir::protocol
