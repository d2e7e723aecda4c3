#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

#include "core/transport/queue_pair.h"
#include "core/transport/requests.h"
#include "props/checkers/findings.h"

namespace weir::props {

// A request from its post until a polled completion covers it.
struct Flight {
  transport::RequestId id = 0;
  bool signalled = false;
  std::uint32_t stream_bytes = 0;
  std::span<const std::byte> source{};  // Empty unless the adapter reads registered memory.
  std::size_t source_hash = 0;
};

// Keeps its own count of both queues' slots: none is used twice, and all can come back. As the
// completion queue keeps as much as both for it, that also leaves room there.
class QueueChecker {
 public:
  explicit QueueChecker(Judge& judge) : judge_(judge) {}

  void created(transport::QueueSizes granted) { sizes_ = granted; }

  void posted(const Flight& flight);
  void posted(const transport::Receive& receive);

  // Calls retire(const Flight&) for the request with this id and the unsignalled ones before it.
  template <typename Retire>
  void request_completed(transport::RequestId id, Retire&& retire) {
    while (!flights_.empty()) {
      const Flight flight = flights_.front();
      flights_.pop_front();
      retire(flight);
      if (flight.signalled) {
        --signalled_;
        judge_.require(flight.id == id, Invariant::kTransportContract,
                       "request {} completed in place of {}", id, flight.id);
        return;
      }
    }
    judge_.require(false, Invariant::kTransportContract, "request {} completed unasked", id);
  }

  // All that came before the first request to fail succeeded. Returns their stream bytes, once.
  std::uint64_t failed(transport::RequestId id);

  // Returns the oldest receive's buffer.
  transport::LocalBuffer receive_completed();

  [[nodiscard]] const std::deque<Flight>& flights() const { return flights_; }
  [[nodiscard]] bool completion_is_due() const { return signalled_ != 0; }
  // Data may leave up to four slots for other messages, and on iWARP it takes two.
  [[nodiscard]] bool has_slots_for_data() const {
    return flights_.size() + std::min(4U, sizes_.send_depth / 4) + 2 <= sizes_.send_depth;
  }
  [[nodiscard]] std::size_t receives_posted() const { return receives_.size(); }

 private:
  Judge& judge_;
  transport::QueueSizes sizes_;
  std::deque<Flight> flights_;
  std::deque<transport::LocalBuffer> receives_;
  std::uint32_t signalled_ = 0;
};

}  // namespace weir::props
