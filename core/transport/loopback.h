#pragma once

#include "weir/address.h"

namespace weir::transport {

// An IPv4 address in IPv6's form becomes the IPv4 address. Any other stays as it is.
Address unmapped(const Address& address);

// 127.0.0.0/8, in either form, or ::1.
bool is_loopback(const Address& address);

}  // namespace weir::transport
