#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "backends/shm/device.h"
#include "core/transport/transport.h"

namespace weir::shm {

class Port;

// Connections to processes in this network namespace, through memory that the two share. It holds
// four descriptors, one more for each connection, and two for each listening port. It opens nothing
// until the first listen() or resolve(). Its channels are descriptors, for the selectors of
// os::Runtime.
class Transport final : public transport::Transport {
 public:
  [[nodiscard]] bool is_local() const override { return true; }

  Result<std::unique_ptr<transport::Acceptor>> listen(const Address& local, bool only_ipv6 = false,
                                                      const FabricOptions& fabric = {}) override;
  Result<std::unique_ptr<transport::QueuePair>> resolve(const Address& peer, const Address& local,
                                                        const FabricOptions& fabric = {}) override;
  transport::EventSource& connection_events() override { return device_.connection_events; }
  transport::EventSource& completion_events() override { return device_.completion_events; }

  // Before any other call.
  void place_descriptors_with(Descriptors::Place place) { device_.descriptors.place_with(place); }

  // For pthread_atfork. The child inherits no mapping, and closes its copies of the descriptors. It
  // must never use or destroy this object afterwards.
  void before_fork() { device_.descriptors.before_fork(); }
  void after_fork_in_parent() { device_.descriptors.after_fork_in_parent(); }
  void after_fork_in_child() { device_.descriptors.after_fork_in_child(); }

 private:
  Status open();

  Device device_;
  std::map<std::uint16_t, std::weak_ptr<Port>> ports_;  // The connection events' lock guards it.
};

}  // namespace weir::shm
