#pragma once

#include <infiniband/verbs.h>

namespace weir::stand_in {

// Puts the quirks that refuse or garble a request in front of a new context's own posting, if any
// is set. So a benchmark pays nothing for them.
void add_provider_faults(ibv_context_ops& operations);

}  // namespace weir::stand_in
