#include "backends/verbs/transitions.h"

#include <algorithm>
#include <cerrno>

#include "backends/verbs/failures.h"
#include "core/transport/errors.h"
#include "core/transport/retries.h"

namespace weir::verbs {
namespace {

using transport::Service;

// Any value will do whose top bit, which needs privilege, is clear.
constexpr std::uint32_t kDatagramKey = 0x7765'6972;

// Of the attributes that the connection manager names, those that a service has.
int attributes_of(Service service, int mask) {
  constexpr int kOfRetries =
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MIN_RNR_TIMER;
  constexpr int kOfFetches = IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC;
  if (service == Service::kReliable) return mask;
  if (service == Service::kUnreliable) return mask & ~(kOfRetries | kOfFetches);
  const int key = (mask & IBV_QP_ACCESS_FLAGS) != 0 ? IBV_QP_QKEY : 0;
  return key | (mask & (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_SQ_PSN));
}

}  // namespace

Status Transitions::initialise(rdma_cm_id& cm_id) { return move_to(cm_id, IBV_QPS_INIT, 0); }

// librdmacm would repeat INIT first, only for access rights that move_to() has set already.
Status Transitions::make_ready_to_send(rdma_cm_id& cm_id, std::uint8_t fetches_served_by_peer) {
  const Status status = move_to(cm_id, IBV_QPS_RTR, fetches_served_by_peer);
  return status ? move_to(cm_id, IBV_QPS_RTS, fetches_served_by_peer) : status;
}

void Transitions::enter_error_state() {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(&queues_.pair(), &attributes, IBV_QP_STATE);
}

void Transitions::offer_options(rdma_cm_id& cm_id) {
  ibv_ece own{};
  if (queues_.service() != Service::kReliable || ibv_query_ece(&queues_.pair(), &own) != 0) return;
  rdma_set_local_ece(&cm_id, &own);
}

void Transitions::take_options(rdma_cm_id& cm_id) {
  ibv_ece own{};
  ibv_ece peers{};
  if (queues_.service() != Service::kReliable || ibv_query_ece(&queues_.pair(), &own) != 0) return;
  rdma_get_remote_ece(&cm_id, &peers);
  own.options = peers.vendor_id == own.vendor_id ? peers.options : 0;
  ibv_set_ece(&queues_.pair(), &own);
}

Result<transport::Destination> Transitions::peer_destination() const {
  if (!route_) return transport::kUnsupported;
  return destination_;
}

Status Transitions::move_to(rdma_cm_id& cm_id, ibv_qp_state state,
                            std::uint8_t fetches_served_by_peer) {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  int mask = 0;
  if (rdma_init_qp_attr(&cm_id, &attributes, &mask) != 0) return failure(errno, kSetUpFailed);
  // Each attribute counts only in the step whose mask names it.
  choose_path(attributes, cm_id.port_num);
  if (!device_.limits().is_iwarp) choose_rights(attributes, fetches_served_by_peer);

  const Service service = queues_.service();
  if (const int error = ibv_modify_qp(&queues_.pair(), &attributes, attributes_of(service, mask))) {
    return failure(error, kSetUpFailed);
  }
  const bool gives_destination = service == Service::kDatagram && state == IBV_QPS_RTR;
  return gives_destination ? learn_destination(attributes) : Status{};
}

void Transitions::choose_path(ibv_qp_attr& attributes, std::uint8_t port) const {
  const auto retries = transport::Retries::of(fabric_);
  const bool is_infiniband = device_.is_infiniband(port);
  // A subnet manager knows how long its fabric may keep a packet. On RoCE the kernel has a
  // constant.
  const std::uint8_t least = is_infiniband && !fabric_.ack_timeout ? attributes.timeout : 0;
  attributes.timeout = std::max(retries.timeout_exponent, least);
  attributes.retry_cnt = retries.retry_count;
  attributes.rnr_retry = retries.rnr_retry_count;
  attributes.min_rnr_timer = retries.rnr_timer_code;
  attributes.qkey = kDatagramKey;
  // The kernel gives an acceptor the connector's class, whatever its listener's is.
  if (fabric_.traffic_class && !is_infiniband) {
    attributes.ah_attr.grh.traffic_class = *fabric_.traffic_class;
  }
}

// This end alone decides the peer's rights, whatever the peer asked for.
void Transitions::choose_rights(ibv_qp_attr& attributes,
                                std::uint8_t fetches_served_by_peer) const {
  const auto depth = static_cast<std::uint8_t>(queues_.sizes().fetch_depth);
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (depth != 0) attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
  if (depth != 0 && device_.limits().has_atomics) {
    attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
  }
  attributes.max_dest_rd_atomic = depth;
  // With none allowed in flight, a fetch from a peer that serves none would hang, not fail.
  attributes.max_rd_atomic = std::min(depth, std::max<std::uint8_t>(fetches_served_by_peer, 1));
}

Status Transitions::learn_destination(ibv_qp_attr& path) {
  route_.reset(ibv_create_ah(&queues_.domain(), &path.ah_attr));
  if (!route_) return failure(errno, kSetUpFailed);
  destination_ = {.route = route_.get(),
                  .queue_pair = path.dest_qp_num,
                  .key = kDatagramKey,
                  .max_bytes = 128U << path.path_mtu};
  return {};
}

}  // namespace weir::verbs
