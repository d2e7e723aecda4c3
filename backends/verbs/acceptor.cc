#include "backends/verbs/acceptor.h"

#include <memory>
#include <utility>

#include "backends/verbs/failures.h"
#include "core/transport/errors.h"

namespace weir::verbs {

using transport::Event;

Acceptor::~Acceptor() {
  const ConnectionManager::Lock lock = host_.manager.lock_between_events(*this);
  host_.manager.destroy(lock, cm_id_);
}

Status Acceptor::listen(const Address& local) {
  const std::scoped_lock lock(mutex_);
  const Status status = listen_at(local);
  if (status) local_ = source_of(*cm_id_);
  return status;
}

void Acceptor::set_fabric(const FabricOptions& fabric) {
  const std::scoped_lock lock(mutex_);
  fabric_ = fabric;
}

void Acceptor::handle(const Notice& notice, std::vector<Event>& events) {
  const std::scoped_lock lock(mutex_);
  switch (notice.type) {
    case RDMA_CM_EVENT_CONNECT_REQUEST:
      return take_request(notice, events);
    case RDMA_CM_EVENT_ADDR_CHANGE:
      // A bond failed over. The identifier stays tied to the old adapter, and would hear nothing.
      host_.manager.destroy(host_.manager.lock(), std::exchange(cm_id_, nullptr));
      if (const Status status = listen_at(local_); !status) {
        events.push_back(failed(id_, status.error()));
      }
      return;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return events.push_back(failed(id_, transport::kDeviceFailed));
    default:
      return;
  }
}

void Acceptor::lose_events(Error error, std::vector<Event>& events) const {
  events.push_back(failed(id_, error));
}

Status Acceptor::listen_at(const Address& local) {
  const Result<rdma_cm_id*> cm_id = host_.manager.listen(*this, local, only_ipv6_, fabric_);
  if (!cm_id) return cm_id.error();
  cm_id_ = *cm_id;
  return {};
}

void Acceptor::take_request(const Notice& notice, std::vector<Event>& events) {
  auto pair = std::make_unique<QueuePair>(host_, fabric_);
  if (!pair->take_request(notice)) return;  // Its destructor refuses.
  events.push_back({.kind = transport::EventKind::kConnectRequest,
                    .endpoint = id_,
                    .queue_pair = std::move(pair),
                    .private_data = notice.private_data});
}

}  // namespace weir::verbs
