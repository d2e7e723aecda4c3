#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "core/bypass/rdma_stream.h"
#include "core/bypass/rdma_wire.h"
#include "core/transport/queue_pair.h"
#include "core/transport/runtime.h"
#include "weir/options.h"

namespace weir::bypass {

// A link's two rings. They outlive its queue pairs.
struct Rings {
  std::unique_ptr<transport::Memory> output;
  std::unique_ptr<transport::Memory> input;
};

// One queue pair, and all of the device that goes with it. Its calls are slow, its destructor too.
class RdmaQueues {
 public:
  explicit RdmaQueues(std::unique_ptr<transport::QueuePair> pair) : pair_(std::move(pair)) {}
  RdmaQueues(const RdmaQueues&) = delete;
  RdmaQueues& operator=(const RdmaQueues&) = delete;
  ~RdmaQueues() { pair_->disconnect(); }

  [[nodiscard]] transport::QueuePair& pair() const { return *pair_; }
  [[nodiscard]] transport::CompletionQueue* completions() const { return completions_.get(); }

  // The peer can then fill receives, and reach no other memory.
  Status create(const Options& sizes);

  // For a peer that has proved itself. Rings that do not exist yet are made, as large as `sizes`
  // and the locked-memory limit allow.
  Status expose(Rings& rings, const Options& sizes, transport::Runtime& runtime);

  // It has no tag, and names no ring unless expose() has succeeded.
  [[nodiscard]] wire::Hello hello() const;
  Status send(const wire::Hello& hello);

  // Nothing if it has not come yet. Later completions stay in the queue.
  Result<std::optional<wire::Hello>> receive_hello();

  [[nodiscard]] RdmaStream::Queues for_stream() const;

 private:
  Status expose(const Rings& rings);
  Status post_receive(std::uint32_t slot);
  [[nodiscard]] std::span<wire::Message> messages() const;

  // Each is destroyed before those above it.
  std::unique_ptr<transport::CompletionQueue> completions_;
  const std::unique_ptr<transport::QueuePair> pair_;
  std::unique_ptr<transport::Region> messages_;  // The receives, the scratch slots, and the hello.
  std::unique_ptr<transport::Region> output_;
  std::unique_ptr<transport::Region> input_;
  transport::QueueSizes sizes_;
};

}  // namespace weir::bypass
