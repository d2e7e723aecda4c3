#include "core/protocol/receive_queue.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/protocol/request_id.h"
#include "core/transport/assert.h"

namespace weir::protocol {

Status ReceiveQueue::refill(transport::WorkQueues& queues) {
  while (missing_ != 0) {
    std::array<transport::Receive, kBatch> receives;
    const auto batch = std::span(receives).first(std::min(missing_, kBatch));
    for (transport::Receive& receive : batch) {
      receive = receive_at(next_index_);
      if (++next_index_ == depth_) next_index_ = 0;
      --missing_;
    }
    if (Status posted = queues.post_receives(batch); !posted) return posted;
  }
  return {};
}

std::uint32_t ReceiveQueue::word_of(transport::RequestId id) const {
  WEIR_ASSERT(words_.length != 0 && number_of(id) < depth_);
  std::uint32_t word = 0;
  std::memcpy(&word, receive_at(number_of(id)).buffer.data, kWordBytes);
  return word;
}

transport::Receive ReceiveQueue::receive_at(std::uint32_t index) const {
  if (words_.length == 0) return {receive_id(index), {}};
  return {receive_id(index),
          {words_.data + std::size_t{index} * kWordBytes, kWordBytes, words_.key}};
}

}  // namespace weir::protocol
