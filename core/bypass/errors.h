// Why a connection has no bypass. `weir stat` shows these, so each fits in 111 bytes.
#pragma once

#include "weir/result.h"

namespace weir::bypass {

inline constexpr Error kPeerIsElsewhere{
    std::errc::address_not_available, "the peer is not on this host; add rdma to WEIR_TRANSPORTS"};

inline constexpr Error kNoWeirAtPeer{
    std::errc::connection_refused,
    "no Weir at the peer, or it keeps to TCP; see 'weir stat' there"};

}  // namespace weir::bypass
