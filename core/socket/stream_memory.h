#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/protocol/stream.h"
#include "core/socket/rings.h"
#include "core/socket/settings.h"
#include "core/transport/queue_pair.h"
#include "weir/result.h"

namespace weir::sockets {

// The registered memory of one stream. The peer can write only the receive ring, the table, and
// what the program mapped.
class StreamMemory {
 public:
  // Creates the queues and the memory, and lowers the sizes to what the device gave. The Setup
  // lacks only its counters.
  Result<protocol::Setup> provide(Progress& progress, transport::QueuePair& queue_pair,
                                  Settings& settings);

  [[nodiscard]] Rings& rings() const { return *rings_; }

  // Lets the peer write the program's `memory`, and returns the lowest of `slots` that was free.
  Result<std::uint32_t> map(transport::QueuePair& queue_pair, std::span<std::byte> memory,
                            std::uint32_t slots);
  [[nodiscard]] protocol::Entry mapped_at(std::uint32_t slot) const;
  Status unmap(std::span<std::byte> memory);
  void unmap_all();

 private:
  std::unique_ptr<Rings> rings_;
  std::unique_ptr<transport::Region> table_;
  std::unique_ptr<transport::Region> slot_scratch_;         // Only if an entry cannot go inline.
  std::unique_ptr<transport::Region> receive_words_;        // Only on iWARP.
  std::vector<std::unique_ptr<transport::Region>> mapped_;  // By slot.
  std::vector<protocol::Mapping> peer_mappings_;
};

}  // namespace weir::sockets
