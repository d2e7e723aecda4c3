#pragma once

#include <memory>

#include "backends/verbs/connection_manager.h"
#include "backends/verbs/devices.h"
#include "backends/verbs/event_sources.h"
#include "backends/verbs/placement.h"
#include "backends/verbs/queues.h"
#include "core/transport/transport.h"

namespace weir::verbs {

// The host's adapters, through librdmacm and libibverbs. It holds one descriptor, and three more
// for each adapter in use, however many connections there are. It opens nothing until the first
// listen() or resolve(). Its channels are descriptors, for the selectors of os::Runtime.
class Transport final : public transport::Transport {
 public:
  explicit Transport(PostPath path = PostPath::kBest) : path_(path) {}

  Result<std::unique_ptr<transport::Acceptor>> listen(const Address& local, bool only_ipv6 = false,
                                                      const FabricOptions& fabric = {}) override;
  Result<std::unique_ptr<transport::QueuePair>> resolve(const Address& peer, const Address& local,
                                                        const FabricOptions& fabric = {}) override;
  transport::EventSource& connection_events() override { return connection_events_; }
  transport::EventSource& completion_events() override { return completion_events_; }

  // Before any other call.
  void place_descriptors_with(Placement::Place place) { placement_.place = place; }

  // For pthread_atfork. They keep other threads out of librdmacm, whose global locks a child would
  // inherit held. The child closes its copies of the descriptors, or the parent's connections and
  // ports would outlive the parent. It must never use or destroy this object afterwards.
  void before_fork();
  void after_fork_in_parent();
  void after_fork_in_child();

 private:
  const PostPath path_;
  Placement placement_;
  Devices devices_{placement_};
  ConnectionManager manager_{placement_};
  ConnectionEvents connection_events_{manager_, devices_};
  CompletionEvents completion_events_{devices_};
};

}  // namespace weir::verbs
