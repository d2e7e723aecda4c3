// The ways in which a direction with a bypass ends badly. Each resets the TCP connection.
#pragma once

#include "weir/result.h"

namespace weir::protocol {

inline constexpr Error kBypassLostBytes{
    std::errc::connection_reset,
    "the bypass closed while bytes were on their way; check the link and the program at that end"};

inline constexpr Error kBadNotice{
    std::errc::protocol_error,
    "the peer moved bytes to or from the bypass out of turn; report it to its authors"};

}  // namespace weir::protocol
