#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/protocol/stream.h"
#include "core/socket/local_rings.h"
#include "core/socket/queue_pool.h"
#include "core/socket/rings.h"
#include "core/socket/settings.h"
#include "core/socket/shared_queue.h"
#include "core/transport/queue_pair.h"
#include "weir/result.h"

namespace weir::sockets {

// What one stream holds of a device: its queue pair, its share of a completion queue, and its
// registered memory. The peer can write only the receive ring, the table, and what the program
// mapped.
class StreamResources {
 public:
  explicit StreamResources(std::unique_ptr<transport::QueuePair> queue_pair)
      : queue_pair_(std::move(queue_pair)) {}
  StreamResources(const StreamResources&) = delete;
  StreamResources& operator=(const StreamResources&) = delete;
  ~StreamResources();

  // Creates the queues and the memory, and lowers the sizes to what the device gave. The Setup
  // lacks only its counters.
  Result<protocol::Setup> provide(Progress& progress, const QueuePool::Applicant& owner,
                                  Settings& settings);

  // The owner's last call. Any task may then destroy this.
  void close();

  [[nodiscard]] transport::QueuePair& queue_pair() const { return *queue_pair_; }
  [[nodiscard]] Inbox& inbox() const { return *inbox_; }

  // It has the first if the peer is on this host, and otherwise the second.
  [[nodiscard]] LocalRings* local_rings() const { return local_rings_.get(); }
  [[nodiscard]] Rings& rings() { return *rings_; }
  [[nodiscard]] const Rings& rings() const { return *rings_; }

  [[nodiscard]] bool can_shrink(const protocol::Stream& stream) const {
    if (local_rings_) return local_rings_->can_shrink();
    return rings_->can_shrink_send_ring() || rings_->can_shrink_receive_ring(stream);
  }

  // Lets the peer write the program's `memory`, and returns the lowest of `slots` that was free.
  Result<std::uint32_t> map(std::span<std::byte> memory, std::uint32_t slots);
  [[nodiscard]] std::optional<protocol::Entry> mapped_at(std::uint32_t slot) const;
  Status unmap(std::span<std::byte> memory);
  void unmap_all() { mapped_.clear(); }

 private:
  Result<transport::QueueSizes> create_queues(Progress& progress, const QueuePool::Applicant& owner,
                                              Options& options);
  Status provide_local_memory(const BufferPolicy& policy, const Settings& settings,
                              protocol::Setup& setup);
  Status provide_exposed_memory(const BufferPolicy& policy, const Settings& settings,
                                protocol::Setup& setup);
  Result<transport::Region*> allocate(std::size_t bytes, transport::Access access,
                                      transport::Ordering ordering);

  // Destroyed from the last up.
  std::unique_ptr<Inbox> inbox_;
  std::unique_ptr<transport::QueuePair> queue_pair_;
  std::vector<std::unique_ptr<transport::Region>> regions_;
  std::optional<Rings> rings_;
  std::unique_ptr<LocalRings> local_rings_;
  std::vector<std::unique_ptr<transport::Region>> mapped_;  // By slot.
  std::vector<protocol::Mapping> peer_mappings_;
};

}  // namespace weir::sockets
