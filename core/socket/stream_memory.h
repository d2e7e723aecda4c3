#pragma once

#include <memory>

#include "core/protocol/stream.h"
#include "core/transport/queue_pair.h"
#include "weir/options.h"
#include "weir/result.h"

namespace weir::sockets {

// The registered memory of one stream. The peer can write only the receive ring and the table.
class StreamMemory {
 public:
  // Creates the queues and the memory, and lowers `options` to what the device gave. The Setup
  // lacks only its counters and first sequence number.
  Result<protocol::Setup> provide(transport::QueuePair& queue_pair, Options& options);

 private:
  std::unique_ptr<transport::Region> send_ring_;
  std::unique_ptr<transport::Region> receive_ring_;
  std::unique_ptr<transport::Region> table_;
  std::unique_ptr<transport::Region> slot_scratch_;   // Only if an entry cannot go inline.
  std::unique_ptr<transport::Region> receive_words_;  // Only on iWARP.
};

}  // namespace weir::sockets
