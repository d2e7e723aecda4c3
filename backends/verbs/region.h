#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <memory>

#include "core/transport/queue_pair.h"
#include "weir/result.h"

namespace weir::verbs {

// Maps fresh pages and registers exactly `bytes` of them in `domain`, which must outlive the
// result.
Result<std::unique_ptr<transport::Region>> allocate_region(ibv_pd& domain, std::size_t bytes,
                                                           transport::Access access);

}  // namespace weir::verbs
