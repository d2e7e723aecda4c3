#include "core/protocol/receive_queue.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/protocol/request_id.h"
#include "core/transport/assert.h"

namespace weir::protocol {

Status ReceiveQueue::refill(transport::WorkQueues& queues) {
  while (missing_ != 0) {
    const std::uint32_t count = std::min(missing_, kBatch);
    const auto nth = [this](std::uint32_t n) { return receive_at(index_after(n)); };
    const std::array<transport::Receive, kBatch> receives{nth(0), nth(1), nth(2), nth(3)};
    next_index_ = index_after(count);
    missing_ -= count;
    if (Status posted = queues.post_receives(std::span(receives).first(count)); !posted)
      return posted;
  }
  return {};
}

std::uint32_t ReceiveQueue::word_of(transport::RequestId id) const {
  WEIR_ASSERT(words_.length != 0 && number_of(id) < depth_);
  std::uint32_t word = 0;
  std::memcpy(&word, receive_at(number_of(id)).buffer.data, kWordBytes);
  return word;
}

std::uint32_t ReceiveQueue::index_after(std::uint32_t steps) const {
  const std::uint32_t index = next_index_ + steps;
  return index < depth_ ? index : index - depth_;
}

transport::Receive ReceiveQueue::receive_at(std::uint32_t index) const {
  if (words_.length == 0) return {receive_id(index), {}};
  return {receive_id(index),
          {words_.data + std::size_t{index} * kWordBytes, kWordBytes, words_.key}};
}

}  // namespace weir::protocol
