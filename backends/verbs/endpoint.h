#pragma once

#include <rdma/rdma_cma.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "core/transport/events.h"

namespace weir::verbs {

inline transport::EndpointId new_endpoint_id() {
  static constinit std::atomic<transport::EndpointId> last = 0;
  return ++last;
}

// A copy of an event of the connection manager, whose original has been acknowledged.
struct Notice {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* cm_id;            // For a request it is new, and the handler's to keep or destroy.
  std::uint8_t fetches_served;  // By the peer, in its request or reply.
  decltype(transport::Event::private_data) private_data{};
};

// What an identifier of the connection manager belongs to: an acceptor or a queue pair.
class Endpoint {
 public:
  // The manager's lock is not held, so this may be slow.
  virtual void handle(const Notice& notice, std::vector<transport::Event>& events) = 0;

  // No more events will come. One that is of no use without them reports `error`. The manager's
  // lock is held, so this must take none.
  virtual void lose_events(Error error, std::vector<transport::Event>& events) const = 0;

 protected:
  ~Endpoint() = default;
};

}  // namespace weir::verbs
