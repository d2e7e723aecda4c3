#pragma once

#include <cstddef>
#include <cstdint>

#include "core/transport/assert.h"
#include "core/transport/requests.h"
#include "core/transport/work_queues.h"
#include "weir/result.h"

namespace weir::protocol {

// Keeps the receive queue stocked, in batches.
class ReceiveQueue {
 public:
  static constexpr std::uint32_t kWordBytes = 4;

  // On iWARP a message arrives as a Send, and `words` has kWordBytes for each receive. Elsewhere it
  // is empty: receives need no buffer.
  ReceiveQueue(std::uint32_t depth, transport::LocalBuffer words)
      : words_(words), depth_(depth), missing_(depth) {
    WEIR_ASSERT(depth >= kBatch);
  }

  // Counts a receive's completion.
  void use_one() {
    WEIR_ASSERT(missing_ < depth_);
    ++missing_;
  }

  [[nodiscard]] bool has_batch_to_post() const { return missing_ >= kBatch; }

  // Posts all that have been used.
  Status refill(transport::WorkQueues& queues);

  // The message that a Send left in the receive with this id.
  [[nodiscard]] std::uint32_t word_of(transport::RequestId id) const;

 private:
  static constexpr std::uint32_t kBatch = 4;

  [[nodiscard]] std::uint32_t index_after(std::uint32_t steps) const;
  [[nodiscard]] transport::Receive receive_at(std::uint32_t index) const;

  transport::LocalBuffer words_;
  std::uint32_t depth_;
  std::uint32_t missing_;
  std::uint32_t next_index_ = 0;
};

}  // namespace weir::protocol
