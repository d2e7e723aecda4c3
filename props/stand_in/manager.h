#pragma once

#include <rdma/rdma_cma.h>

namespace weir::stand_in {

// Ends a call on an id that was made without a channel: takes its next event, as `id.event`, and
// fails if that reports a failure. Any other id needs nothing.
int complete(rdma_cm_id& id);

// Gives a requested id a channel of its own, as if it had been made without one.
int make_synchronous(rdma_cm_id& id);

}  // namespace weir::stand_in
