#pragma once

#include <rdma/rdma_cma.h>

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/verbs/endpoint.h"
#include "backends/verbs/handles.h"
#include "backends/verbs/placement.h"
#include "weir/address.h"
#include "weir/fabric.h"

namespace weir::verbs {

// librdmacm's channel and its identifiers. It hands each event to the Endpoint that it is for.
//
// Its lock covers the calls that take librdmacm's global one, which a forked child would inherit
// held. It is also held from the reading of an event until that is acknowledged, so rdma_destroy_id
// never waits for that. Other calls on an identifier, and all changes of a queue pair's state, need
// only their endpoint's own lock, which is taken before this one.
class ConnectionManager {
 public:
  using Lock = std::unique_lock<std::mutex>;

  explicit ConnectionManager(const Placement& placement) : placement_(placement) {}

  // Each gives `owner` an identifier, until destroy() or park().
  Result<rdma_cm_id*> listen(Endpoint& owner, const Address& local, bool only_ipv6,
                             const FabricOptions& fabric);
  Result<rdma_cm_id*> resolve_address(Endpoint& owner, const Address& peer, const Address& local,
                                      const FabricOptions& fabric);
  void adopt(Endpoint& owner, rdma_cm_id* requested);

  Status resolve_route(rdma_cm_id& cm_id);

  Lock lock() { return Lock(mutex_); }

  // For a destructor: it also waits until no event of `owner` is being handled.
  Lock lock_between_events(const Endpoint& owner);

  // With the events that it has not yet delivered. Null is ignored.
  void destroy(const Lock& lock, rdma_cm_id* cm_id);

  // Destroys the identifier, and then `belongings`, when its next event comes.
  void park(const Lock& lock, rdma_cm_id* cm_id, std::shared_ptr<void> belongings);

  // For the task that reads events. There is no descriptor before the first identifier, or once it
  // can no longer be read.
  [[nodiscard]] std::optional<int> descriptor();
  void read(std::vector<transport::Event>& events);

  void before_fork();
  void after_fork_in_parent();
  void after_fork_in_child();

 private:
  struct Parked {
    std::shared_ptr<void> belongings;
    Handle<rdma_cm_id> cm_id;
  };

  // These need the lock.
  Status open();
  Result<Handle<rdma_cm_id>> make_id();
  rdma_cm_id* give(Endpoint& owner, Handle<rdma_cm_id> cm_id);
  void place_shared_context(const rdma_cm_id& cm_id) const;
  void give_up_on_channel(Error error, std::vector<transport::Event>& events);

  const Placement& placement_;

  // librdmacm asks ibacm for a route, if that runs, under another global lock and with no time-out.
  std::mutex route_mutex_;

  std::mutex mutex_;
  Handle<rdma_event_channel> channel_;
  Status channel_status_;
  std::map<const rdma_cm_id*, Endpoint*> owners_;
  std::map<const rdma_cm_id*, Parked> parked_;
  const Endpoint* handling_ = nullptr;
  std::condition_variable handled_;
};

// The kernel derives the packets' class and their VLAN priority from it. On InfiniBand it is the
// QoS class of the path query.
Status set_traffic_class(rdma_cm_id& cm_id, const FabricOptions& fabric);

Address source_of(rdma_cm_id& cm_id);
Address destination_of(rdma_cm_id& cm_id);

}  // namespace weir::verbs
