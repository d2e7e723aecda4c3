#include "core/socket/local_rings.h"

#include <algorithm>
#include <utility>

#include "core/protocol/errors.h"

namespace weir::sockets {

using protocol::Cursors;

Result<std::unique_ptr<LocalRings>> LocalRings::make(transport::QueuePair& queue_pair,
                                                     Options& options, protocol::Setup& setup) {
  for (std::size_t* bytes : {&options.send_buffer_bytes, &options.receive_buffer_bytes}) {
    if (*bytes == Options::kAutomatic || *bytes > Cursors::kRingBytes) *bytes = Cursors::kRingBytes;
  }
  transport::SharedMemory& memory = *queue_pair.shared_memory();
  auto region = queue_pair.allocate(Cursors::kRegionBytes, transport::Access::kRemoteWrite);
  if (!region) return region.error();
  const Status backed = memory.back((*region)->bytes().first(Cursors::kBytes));
  if (!backed) return backed.error();

  setup.shared_region = {(*region)->remote_address(), (*region)->remote_key(),
                         static_cast<std::uint32_t>(options.receive_buffer_bytes)};
  auto rings = std::make_unique<LocalRings>(memory, std::move(*region), options.send_buffer_bytes);
  setup.table = {rings->unused_table_};
  return rings;
}

Result<protocol::SharedRings*> LocalRings::meet(const protocol::Greeting& peer,
                                                Progress& progress) {
  const protocol::Entry& ring = peer.first_buffer;
  if (ring.address % Cursors::kBytes != 0) return protocol::kBadGreeting;
  const auto region = memory_.map({ring.address, ring.key}, Cursors::kRegionBytes);
  if (!region) return protocol::kBadGreeting;
  if (const Status backed = memory_.back(region->first(Cursors::kBytes)); !backed) {
    return backed.error();
  }
  const std::size_t limit = progress.runtime().memory_limit() / IntakeBudget::kShareOfMemory;
  return &rings_.emplace(region_->bytes(), *region, send_bytes_ + ring.length, memory_,
                         protocol::RingBudget{progress.local_ring_bytes(), limit});
}

void LocalRings::shrink_if_idle(std::uint64_t sent) {
  const std::uint64_t carried = sent - std::exchange(sent_at_last_check_, sent);
  // If the peer's cursor is bad, the next send finds that too.
  if (carried < protocol::RingWriter::kIdleBytes && can_shrink() && rings_->writer.refresh()) {
    rings_->writer.shrink();
  }
}

}  // namespace weir::sockets
