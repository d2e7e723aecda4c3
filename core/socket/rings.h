#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/protocol/stream.h"
#include "core/socket/progress.h"
#include "core/transport/queue_pair.h"
#include "weir/options.h"

namespace weir::sockets {

transport::LocalBuffer local_buffer(const transport::Region& region);
protocol::ExposedBuffer exposed_buffer(const transport::Region& region);

// The memory of a stream's two rings. Where the program left a size open, it is exchanged for more
// or less as the BufferPolicy says. A connection that cannot get more goes on with what it has.
class Rings final : public protocol::ReceiveSupply {
 public:
  Rings(Progress& progress, transport::QueuePair& queue_pair, const Options& options);

  // Allocates the first buffers, and enters them in `setup`.
  Status provide(protocol::Setup& setup);

  [[nodiscard]] std::size_t send_bytes() const { return send_->bytes().size(); }

  // For a send that left `lacking` bytes over. Returns whether the ring is now larger.
  bool grow_send_ring(protocol::Stream& stream, std::size_t lacking);

  // While this holds, shrink_if_idle() is due once in each of the policy's idle times. If the
  // smaller ring is refused, it is asked for again only after more traffic.
  [[nodiscard]] bool can_shrink(const protocol::Stream& stream) const {
    return can_shrink_ && stream.bytes_sent() != sent_at_refusal_;
  }
  void shrink_if_idle(protocol::Stream& stream);

  std::optional<protocol::ExposedBuffer> next_buffer(std::size_t half, std::size_t bytes,
                                                     bool was_tight) override;

 private:
  using Memory = std::shared_ptr<transport::Region>;

  // Null if there is none to be had.
  Memory allocate_other(std::size_t bytes, transport::Access access, bool is_growth);
  bool move_send_ring(protocol::Stream& stream, std::size_t bytes);

  Progress& progress_;
  const BufferPolicy& policy_;
  transport::QueuePair& queue_pair_;
  const std::size_t fixed_send_bytes_;  // Or Options::kAutomatic.
  const std::size_t fixed_receive_bytes_;
  transport::Time retry_time_{};  // After a refusal.

  Memory send_;
  std::vector<Memory> old_send_;  // The adapter may still read them.
  bool can_shrink_ = false;
  std::uint64_t sent_when_small_ = 0;
  std::uint64_t sent_at_last_look_ = 0;
  std::uint64_t sent_at_refusal_ = 0;

  std::array<Memory, 2> halves_;  // At first the same.
  transport::Time last_turn_{};
};

}  // namespace weir::sockets
