#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>

#include "backends/verbs/device.h"
#include "backends/verbs/handles.h"
#include "backends/verbs/queues.h"
#include "weir/fabric.h"

namespace weir::verbs {

// Moves a queue pair through its states, with the attributes that rdma_init_qp_attr gives. Its
// queues are on Weir's own device context, which librdmacm does not know. That also lets the
// connection manager introduce UC and UD queue pairs, which it takes for RC ones.
class Transitions {
 public:
  Transitions(const Device& device, Queues& queues, const FabricOptions& fabric)
      : device_(device), queues_(queues), fabric_(fabric) {}

  Status initialise(rdma_cm_id& cm_id);
  Status make_ready_to_send(rdma_cm_id& cm_id, std::uint8_t fetches_served_by_peer);
  void enter_error_state();

  // Enhanced connection establishment: the options that two adapters of one vendor agree on. The
  // connector offers its own, the acceptor takes those and offers what it made of them, and the
  // connector takes that. Both do nothing on a device that has none.
  void offer_options(rdma_cm_id& cm_id);
  void take_options(rdma_cm_id& cm_id);

  [[nodiscard]] Result<transport::Destination> peer_destination() const;

 private:
  Status move_to(rdma_cm_id& cm_id, ibv_qp_state state, std::uint8_t fetches_served_by_peer);
  void choose_path(ibv_qp_attr& attributes, std::uint8_t port) const;
  void choose_rights(ibv_qp_attr& attributes, std::uint8_t fetches_served_by_peer) const;
  Status learn_destination(ibv_qp_attr& path);

  const Device& device_;
  Queues& queues_;
  const FabricOptions& fabric_;
  Handle<ibv_ah> route_;  // Of destination_.
  transport::Destination destination_;
};

}  // namespace weir::verbs
