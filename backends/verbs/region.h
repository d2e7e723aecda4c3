#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <memory>
#include <span>

#include "backends/verbs/device.h"
#include "core/transport/queue_pair.h"
#include "weir/result.h"

namespace weir::verbs {

// Registers exactly `bytes` of the device's pages in `domain`. Both must outlive the result.
Result<std::unique_ptr<transport::Region>> allocate_region(ibv_pd& domain, Device& device,
                                                           std::size_t bytes,
                                                           transport::Access access,
                                                           transport::Ordering ordering);

// Registers the caller's memory in `domain`, for the peer to write.
Result<std::unique_ptr<transport::Region>> expose_region(ibv_pd& domain,
                                                         std::span<std::byte> memory);

}  // namespace weir::verbs
