#pragma once

#include <rdma/rdma_cma.h>

#include <mutex>
#include <utility>

#include "backends/verbs/handles.h"
#include "core/transport/queue_pair.h"
#include "weir/address.h"

namespace weir::verbs {

class QueuePair;

// An identifier of the connection manager, and what its events are for.
//
// `mutex` is the transport's. It is held for every call of librdmacm, and from the reading of an
// event until it is acknowledged and handled. So rdma_destroy_id never waits for an
// acknowledgement, and no event finds its Endpoint destroyed.
class Endpoint {
 public:
  // Call it with `mutex` held. `owner` is null for an acceptor.
  Endpoint(std::mutex& mutex, transport::EndpointId id, Handle<rdma_cm_id> cm_id, QueuePair* owner)
      : mutex_(mutex), id_(id), cm_id_(std::move(cm_id)), owner_(owner) {
    cm_id_->context = this;
  }
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() { close(); }

  // Destroys the identifier, with the events that it has not yet delivered. Takes the mutex.
  void close() {
    const std::scoped_lock lock(mutex_);
    cm_id_.reset();
  }

  static Endpoint& of(const rdma_cm_id& cm_id) { return *static_cast<Endpoint*>(cm_id.context); }

  [[nodiscard]] std::mutex& mutex() const { return mutex_; }
  [[nodiscard]] transport::EndpointId id() const { return id_; }
  [[nodiscard]] rdma_cm_id* cm_id() const { return cm_id_.get(); }
  [[nodiscard]] QueuePair* owner() const { return owner_; }

  // These need the mutex.
  [[nodiscard]] Address local_address() const { return convert(rdma_get_local_addr(cm_id())); }
  [[nodiscard]] Address peer_address() const { return convert(rdma_get_peer_addr(cm_id())); }

 private:
  static Address convert(const sockaddr* raw) {
    const Result<Address> address = Address::from_sockaddr(raw, sizeof(sockaddr_storage));
    return address ? *address : Address{};
  }

  std::mutex& mutex_;
  transport::EndpointId id_;
  Handle<rdma_cm_id> cm_id_;
  QueuePair* owner_;
};

}  // namespace weir::verbs
