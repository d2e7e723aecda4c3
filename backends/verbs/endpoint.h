#pragma once

#include <rdma/rdma_cma.h>

#include <mutex>
#include <set>
#include <utility>

#include "backends/verbs/handles.h"
#include "core/transport/queue_pair.h"
#include "weir/address.h"

namespace weir::verbs {

class QueuePair;

// What the endpoints of one transport share.
struct Endpoints {
  // Held for every call of librdmacm, and from the reading of an event until it is acknowledged and
  // handled. So rdma_destroy_id never waits for an acknowledgement.
  std::mutex mutex;
  // Those that are of no use without further events: acceptors, and queue pairs in set-up.
  std::set<transport::EndpointId> awaiting_events;
};

// An identifier of the connection manager, and what its events are for.
class Endpoint {
 public:
  // Call it with the mutex held. `owner` is null for an acceptor.
  Endpoint(Endpoints& all, transport::EndpointId id, Handle<rdma_cm_id> cm_id, QueuePair* owner)
      : all_(all), id_(id), cm_id_(std::move(cm_id)), owner_(owner) {
    cm_id_->context = this;
    all_.awaiting_events.insert(id_);
  }
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() { close(); }

  // Destroys the identifier, with the events that it has not yet delivered. Takes the mutex.
  void close() {
    const std::scoped_lock lock(all_.mutex);
    if (!cm_id_) return;
    end_set_up();
    cm_id_->context = nullptr;
    cm_id_.reset();
  }

  // Null if the identifier outlived close(): the kernel refuses a thread with other credentials.
  static Endpoint* of(const rdma_cm_id& cm_id) { return static_cast<Endpoint*>(cm_id.context); }

  [[nodiscard]] std::mutex& mutex() const { return all_.mutex; }
  [[nodiscard]] transport::EndpointId id() const { return id_; }
  [[nodiscard]] rdma_cm_id* cm_id() const { return cm_id_.get(); }
  [[nodiscard]] QueuePair* owner() const { return owner_; }

  // These need the mutex.
  void end_set_up() { all_.awaiting_events.erase(id_); }
  [[nodiscard]] Address local_address() const { return convert(rdma_get_local_addr(cm_id())); }
  [[nodiscard]] Address peer_address() const { return convert(rdma_get_peer_addr(cm_id())); }

 private:
  static Address convert(const sockaddr* raw) {
    const Result<Address> address = Address::from_sockaddr(raw, sizeof(sockaddr_storage));
    return address ? *address : Address{};
  }

  Endpoints& all_;
  transport::EndpointId id_;
  Handle<rdma_cm_id> cm_id_;
  QueuePair* owner_;
};

}  // namespace weir::verbs
