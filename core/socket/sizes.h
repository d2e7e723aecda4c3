#pragma once

#include "weir/options.h"
#include "weir/result.h"

namespace weir::sockets {

// The options with every automatic size chosen, or what is wrong with them.
Result<Options> resolve_sizes(Options options);

}  // namespace weir::sockets
