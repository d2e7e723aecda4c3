// Where the stand-in is dialled, and the proof that it carried what was sent there.
#pragma once

#include <atomic>
#include <string>

#include "weir/address.h"

namespace weir::stand_in {

// The device has these, and the rest of the IPv4 address's /24. The kernel knows none of them, so a
// program that also gives them to the kernel must link :own_network.
inline constexpr const char* kIpv4 = "198.51.100.1";
inline constexpr const char* kIpv6 = "2001:db8:5::1";

inline Address any_port() { return Address::parse(std::string(kIpv4) + ":0").value(); }

// Set when a request's bytes are copied. A count would make the benchmarks' threads share a line.
inline std::atomic<bool> has_carried = false;

// Since the last call.
inline bool carried_bytes() { return has_carried.exchange(false); }

}  // namespace weir::stand_in
