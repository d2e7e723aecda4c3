#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/protocol/shared_ring.h"
#include "core/protocol/stream.h"
#include "core/socket/progress.h"
#include "core/transport/queue_pair.h"

namespace weir::sockets {

// The rings of a stream whose peer is on this host, and their sizes. A direction has only the
// receiver's ring, so that holds as much as both ends' buffers together would, up to its 4 MiB.
class LocalRings {
 public:
  // It lowers the sizes in `options` to what can be had, and adds its memory to `setup`.
  static Result<std::unique_ptr<LocalRings>> make(transport::QueuePair& queue_pair,
                                                  Options& options, protocol::Setup& setup);

  LocalRings(transport::SharedMemory& memory, std::unique_ptr<transport::Region> region,
             std::size_t send_bytes)
      : memory_(memory), region_(std::move(region)), send_bytes_(send_bytes) {}

  // Maps the ring that the peer's greeting names.
  Result<protocol::SharedRings*> meet(const protocol::Greeting& peer, Progress& progress);

  // These need meet().
  [[nodiscard]] bool can_shrink() const { return rings_->writer.can_shrink(); }
  [[nodiscard]] bool shares_processor(int processor) { return rings_->shares_processor(processor); }

  // Unless the output, which has carried `sent` bytes in all, has been busy since the last call.
  void shrink_if_idle(std::uint64_t sent);

 private:
  transport::SharedMemory& memory_;
  const std::unique_ptr<transport::Region> region_;
  const std::size_t send_bytes_;
  std::array<std::byte, protocol::PeerBuffers::kTableBytes> unused_table_{};
  std::optional<protocol::SharedRings> rings_;
  std::uint64_t sent_at_last_check_ = 0;
};

}  // namespace weir::sockets
