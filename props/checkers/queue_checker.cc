#include "props/checkers/queue_checker.h"

namespace weir::props {

void QueueChecker::posted(const Flight& flight) {
  flights_.push_back(flight);
  if (flight.signalled) ++signalled_;
  if (flights_.size() < sizes_.send_depth) return;

  judge_.reach_if(true, Rare::kSendQueueFull);
  judge_.require(flights_.size() == sizes_.send_depth, Invariant::kQueueSlots,
                 "{} requests are in a send queue of {}", flights_.size(), sizes_.send_depth);
  judge_.require(completion_is_due(), Invariant::kQueueSlots,
                 "all {} send slots hold unsignalled requests, so none can come back",
                 sizes_.send_depth);
}

void QueueChecker::posted(const transport::Receive& receive) {
  receives_.push_back(receive.buffer);
  judge_.require(receives_.size() <= sizes_.receive_depth, Invariant::kCompletionQueueRoom,
                 "{} receives are posted or unpolled, and the queues were made for {}",
                 receives_.size(), sizes_.receive_depth);
}

std::uint64_t QueueChecker::failed(transport::RequestId id) {
  std::uint64_t bytes = 0;
  for (const Flight& flight : flights_) {
    if (flight.id == id) {
      flights_.clear();
      signalled_ = 0;
      return bytes;
    }
    bytes += flight.stream_bytes;
  }
  return 0;
}

transport::LocalBuffer QueueChecker::receive_completed() {
  if (!judge_.require(!receives_.empty(), Invariant::kTransportContract,
                      "a receive completed that was never posted")) {
    return {};
  }
  const transport::LocalBuffer buffer = receives_.front();
  receives_.pop_front();
  return buffer;
}

}  // namespace weir::props
