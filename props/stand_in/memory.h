#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>

namespace weir::stand_in {

class QueuePair;

struct Domain : ibv_pd {
  std::mutex mutex;
  std::set<QueuePair*> pairs;
  std::atomic<unsigned> regions = 0;
};

// Whether `key` is live, belongs to `domain`, and gives `rights` to all these bytes. The caller
// holds a lock of a queue pair in that domain, and the answer lasts until it lets go.
bool may_access(const ibv_pd* domain, std::uint32_t key, std::uint64_t address,
                std::uint64_t length, unsigned rights);

}  // namespace weir::stand_in
