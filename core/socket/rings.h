#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/protocol/stream.h"
#include "core/socket/progress.h"
#include "core/socket/settings.h"
#include "core/transport/queue_pair.h"

namespace weir::sockets {

transport::LocalBuffer local_buffer(const transport::Region& region);
protocol::ExposedBuffer exposed_buffer(const transport::Region& region);

// The memory that a stream's two rings grow into, as the BufferPolicy says, where the program left
// a size open. A connection that cannot get more goes on with what it has. Its first memory stays
// registered, so going back to that cannot fail.
class Rings final : public protocol::ReceiveSupply {
 public:
  // `setup` has the first memory.
  Rings(Progress& progress, transport::QueuePair& queue_pair, const Settings& settings,
        const protocol::Setup& setup);

  [[nodiscard]] std::size_t send_bytes() const {
    return send_ ? send_->region->bytes().size() : first_send_.length;
  }

  // For a send that left `lacking` bytes over. Returns whether the ring is now larger.
  bool grow_send_ring(protocol::Stream& stream, std::size_t lacking);

  [[nodiscard]] bool can_shrink_send_ring() const { return send_ || !old_send_.empty(); }
  [[nodiscard]] bool can_shrink_receive_ring(const protocol::Stream& stream) const {
    return (halves_[0] || halves_[1]) && stream.can_recall_buffers();
  }

  // Whether the ring has carried too little since the last call to be worth more than its first
  // size.
  [[nodiscard]] bool is_output_idle(std::uint64_t sent);
  [[nodiscard]] bool is_input_idle(std::uint64_t arrived);

  // Keeps the receive buffers that are advertised from now on to so much together, or to their
  // first size. The sender sees progress only when a whole buffer is free, so one that waits on a
  // slow reader needs small ones.
  void limit_receive_ring(std::size_t bytes) { most_half_bytes_ = bytes / 2; }

  // It may have to ask for a completion first, and must then be called again after that.
  void shrink_send_ring(protocol::Stream& stream);

  std::optional<protocol::ExposedBuffer> next_buffer(std::size_t half, std::size_t bytes,
                                                     bool was_tight) override;
  void on_restart() override;

 private:
  // A region that counts among the process's grown bytes for as long as it is registered.
  struct Growth {
    Growth(std::atomic<std::size_t>& total, std::size_t bytes) : total(total), bytes(bytes) {}
    Growth(const Growth&) = delete;
    Growth& operator=(const Growth&) = delete;
    ~Growth();

    std::atomic<std::size_t>& total;
    const std::size_t bytes;
    std::unique_ptr<transport::Region> region;
  };
  using Grown = std::unique_ptr<Growth>;

  Grown grow(std::size_t bytes, transport::Access access);  // Null if there is none to be had.
  void free_old_send_rings(const protocol::Stream& stream);

  Progress& progress_;
  const BufferPolicy& policy_;
  transport::QueuePair& queue_pair_;
  const transport::Ordering ordering_;
  const std::size_t locked_memory_bytes_;
  transport::Time retry_time_{};  // After a refusal.

  const transport::LocalBuffer first_send_;
  const bool is_send_automatic_;
  Grown send_;                   // Null while the ring is in its first memory.
  std::vector<Grown> old_send_;  // The adapter may still read them.
  std::uint64_t sent_when_small_ = 0;
  std::uint64_t sent_at_last_check_ = 0;

  const protocol::ExposedBuffer first_receive_;
  std::array<Grown, 2> halves_;  // Likewise.
  std::size_t most_half_bytes_ = SIZE_MAX;
  transport::Time last_turn_{};
  std::uint64_t arrived_at_last_check_ = 0;
};

}  // namespace weir::sockets
