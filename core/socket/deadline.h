#pragma once

#include <algorithm>

#include "core/transport/runtime.h"
#include "weir/options.h"

namespace weir::sockets {

// Saturates, so that kForever gives kNever.
constexpr transport::Time deadline_after(transport::Time now, Duration timeout) {
  if (timeout >= transport::kNever - now) return transport::kNever;
  return now + std::max(timeout, Duration::zero());
}

}  // namespace weir::sockets
