// How the two ends of a TCP connection on this host meet. The end that connected listens on an
// abstract Unix socket that is named after its TCP socket's inode. Each end believes the other only
// if SO_PEERCRED gives the user that the kernel gives for the other TCP end, or root.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "backends/shm/descriptors.h"
#include "core/bypass/finder.h"

namespace weir::shm {

class LocalFinder final : public bypass::Finder {
 public:
  // All rings together take at most `memory_bytes` beyond their first two blocks.
  LocalFinder(Descriptors::Place place, std::size_t memory_bytes);

  Result<std::unique_ptr<bypass::Search>> search(
      const bypass::Terms& terms, std::shared_ptr<sockets::Watcher> watcher) override;

 private:
  class Meeting;
  class Listening;
  class Dialling;

  Descriptors descriptors_;
  std::atomic<std::size_t> ring_bytes_ = 0;
  const std::size_t most_ring_bytes_;
};

}  // namespace weir::shm
