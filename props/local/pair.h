// Two Streams that write through the real shared-memory backend. They have no thread and no clock:
// an end hears of an event only when it is told to listen, so the same calls give the same run.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/shm/transport.h"
#include "core/protocol/stream.h"

namespace weir::props::local {

// What the source has for the moment.
std::vector<transport::Event> events_of(transport::EventSource& source);

// It does a Stream's owner's duties, and takes the short cuts, as a Connection does.
class End final : private transport::SharedMemory {
 public:
  Status send(protocol::Source& source);
  std::size_t receive(std::span<std::byte> room);
  std::size_t peek(std::span<std::byte> room);
  void shrink();

  // Comes after any other call of the stream.
  void settle();

  // Acts on all events, and returns whether there was one to wake a sleeper.
  bool listen();

  // Lets go of the connection and its memory, with no message.
  void release();

  // All of this end's arena.
  [[nodiscard]] std::byte* arena() const {
    return region_->bytes().data() - region_->remote_address();
  }

  std::optional<protocol::Stream> stream;
  bool refuses_memory = false;
  bool has_dead_peer = false;  // As the kernel would tell of a process that was killed.

 private:
  friend class Pair;

  std::array<std::byte, protocol::Greeting::kBytes> open();
  void meet(std::span<const std::byte> greeting, std::size_t capacity, protocol::RingBudget budget);
  void disconnect();

  Result<std::span<std::byte>> map(transport::RemoteAddress start, std::size_t bytes) override;
  Status back(std::span<std::byte> bytes) override;
  void discard(std::span<std::byte> bytes) override;

  shm::Transport transport_;
  std::unique_ptr<transport::CompletionQueue> completions_;
  std::unique_ptr<transport::QueuePair> queue_pair_;
  std::unique_ptr<transport::Region> region_;
  std::optional<protocol::SharedRings> rings_;
  std::array<std::byte, protocol::PeerBuffers::kTableBytes> table_{};
  protocol::Counters counters_;
};

class Pair {
 public:
  // Each end may leave so many of its bytes unread. The two share the budget.
  Pair(std::array<std::size_t, 2> capacities, std::size_t budget);

  std::atomic<std::size_t> budget_used = 0;
  std::array<End, 2> ends;
};

}  // namespace weir::props::local
