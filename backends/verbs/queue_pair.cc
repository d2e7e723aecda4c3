#include "backends/verbs/queue_pair.h"

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <utility>

#include "backends/verbs/failures.h"
#include "backends/verbs/region.h"
#include "core/transport/assert.h"
#include "core/transport/errors.h"

namespace weir::verbs {
namespace {

using transport::Service;

// What the peer is asked for, as rsockets asks. For RNR it means "for ever".
constexpr std::uint8_t kMostRetries = 7;

// A silent peer is given up after seven tries of 4.096 us * 2^17 each: about four seconds, and not
// the connection manager's usual seventeen. Soft-RoCE would take kMostRetries for "for ever".
constexpr std::uint8_t kAckTimeoutExponent = 17;
constexpr std::uint8_t kOwnRetries = 6;

// How long the peer pauses when it finds no receive here: 2.56 ms. The connection manager's 655 ms
// would stall the stream behind every control message that comes early.
constexpr std::uint8_t kRnrTimerCode = 16;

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

QueuePair::QueuePair(Endpoints& all, transport::EndpointId id, Handle<rdma_cm_id> cm_id, Role role,
                     PostPath path)
    : endpoint_(all, id, std::move(cm_id), this),
      path_(path),
      owes_answer_(role == Role::kAcceptor) {}

QueuePair::~QueuePair() {
  disconnect();
  endpoint_.close();  // Before the members that its events use.
  const std::scoped_lock lock(endpoint_.mutex());
  if (device_) device_->users().erase(id());
}

Result<transport::QueueSizes> QueuePair::create(transport::QueueSizes wanted, Service service) {
  WEIR_ASSERT(device_ && !queues_);
  Result<Queues> queues = Queues::create(*device_, id(), wanted, service, path_);
  if (!queues) return queues.error();

  const std::scoped_lock lock(endpoint_.mutex());
  queues_ = std::move(*queues);
  if (const Status status = move_to(IBV_QPS_INIT); !status) return status.error();
  return queues_->sizes();
}

Result<std::unique_ptr<transport::Region>> QueuePair::allocate(std::size_t bytes,
                                                               transport::Access access) {
  WEIR_ASSERT(queues_.has_value());
  return allocate_region(queues_->domain(), *device_, bytes, access);
}

Result<std::unique_ptr<transport::Region>> QueuePair::expose(std::span<std::byte> memory) {
  WEIR_ASSERT(queues_.has_value());
  return expose_region(queues_->domain(), memory);
}

Status QueuePair::connect(std::span<const std::byte> private_data) {
  const std::scoped_lock lock(endpoint_.mutex());
  if (disconnected_) return kSetUpFailed;
  rdma_conn_param request = parameters(private_data);
  // iWARP's handshake ends with a read of no bytes by the connector.
  if (limits().is_iwarp && request.initiator_depth == 0) request.initiator_depth = 1;
  if (rdma_connect(endpoint_.cm_id(), &request) != 0) return failure(errno, kSetUpFailed);
  return {};
}

Status QueuePair::accept(std::span<const std::byte> private_data) {
  const std::scoped_lock lock(endpoint_.mutex());
  rdma_conn_param reply = parameters(private_data);
  reply.initiator_depth = std::min(reply.initiator_depth, fetches_served_by_peer_);
  if (limits().is_iwarp && reply.responder_resources == 0) reply.responder_resources = 1;
  if (const Status status = make_ready_to_send(); !status) return status;
  owes_answer_ = false;  // If it fails, the kernel refuses the request.
  if (rdma_accept(endpoint_.cm_id(), &reply) != 0) return failure(errno, kSetUpFailed);
  return {};
}

void QueuePair::refuse(std::span<const std::byte> private_data) {
  WEIR_ASSERT(private_data.size() <= transport::kMaxPrivateDataBytes);
  const std::scoped_lock lock(endpoint_.mutex());
  if (!owes_answer_ || std::exchange(disconnected_, true)) return;
  rdma_reject(endpoint_.cm_id(), private_data.data(),
              static_cast<std::uint8_t>(private_data.size()));
}

void QueuePair::disconnect() {
  const std::scoped_lock lock(endpoint_.mutex());
  if (std::exchange(disconnected_, true)) return;
  if (queues_) {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    ibv_modify_qp(&queues_->pair(), &attributes, IBV_QP_STATE);
  }
  if (owes_answer_) {
    rdma_reject(endpoint_.cm_id(), nullptr, 0);
  } else if (queues_) {
    rdma_disconnect(endpoint_.cm_id());  // Has no effect in mid-handshake: see the two below.
  }
}

Result<transport::Destination> QueuePair::peer_destination() const {
  const std::scoped_lock lock(endpoint_.mutex());
  if (!route_) return transport::kUnsupported;
  return destination_;
}

void QueuePair::on_route_known(std::shared_ptr<Device> device) {
  device_ = std::move(device);
  device_->users().insert(id());
  local_ = endpoint_.local_address();
  peer_ = endpoint_.peer_address();
}

Status QueuePair::on_reply() {
  endpoint_.end_set_up();
  Status status = make_ready_to_send();
  if (status && rdma_establish(endpoint_.cm_id()) != 0) status = failure(errno, kSetUpFailed);
  if (!status) rdma_reject(endpoint_.cm_id(), nullptr, 0);
  return status;
}

void QueuePair::on_established() {
  endpoint_.end_set_up();
  if (disconnected_) rdma_disconnect(endpoint_.cm_id());
}

rdma_conn_param QueuePair::parameters(std::span<const std::byte> private_data) const {
  WEIR_ASSERT(queues_ && private_data.size() <= transport::kMaxPrivateDataBytes);
  rdma_conn_param parameters{};
  parameters.private_data = private_data.data();
  parameters.private_data_len = static_cast<std::uint8_t>(private_data.size());
  parameters.initiator_depth = parameters.responder_resources =
      static_cast<std::uint8_t>(queues_->sizes().fetch_depth);
  parameters.flow_control = 1;
  parameters.retry_count = kMostRetries;
  parameters.rnr_retry_count = kMostRetries;
  parameters.qp_num = queues_->pair().qp_num;
  return parameters;
}

Status QueuePair::move_to(ibv_qp_state state) {
  if (disconnected_) return kSetUpFailed;
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  int mask = 0;
  if (rdma_init_qp_attr(endpoint_.cm_id(), &attributes, &mask) != 0) {
    return failure(errno, kSetUpFailed);
  }
  // Each of these counts only in the step whose mask names it.
  attributes.timeout = kAckTimeoutExponent;
  attributes.retry_cnt = kOwnRetries;
  attributes.rnr_retry = kMostRetries;
  attributes.min_rnr_timer = kRnrTimerCode;
  attributes.qkey = kDatagramKey;
  if (!limits().is_iwarp) {
    // This end alone decides the peer's rights, whatever the peer asked for.
    const auto depth = static_cast<std::uint8_t>(queues_->sizes().fetch_depth);
    attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (depth != 0) attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
    if (depth != 0 && limits().has_atomics) attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    attributes.max_dest_rd_atomic = depth;
    // With none allowed in flight, a fetch from a peer that serves none would hang, not fail.
    attributes.max_rd_atomic = std::min(depth, std::max<std::uint8_t>(fetches_served_by_peer_, 1));
  }
  const Service service = queues_->service();
  if (const int error =
          ibv_modify_qp(&queues_->pair(), &attributes, attributes_of(service, mask))) {
    return failure(error, kSetUpFailed);
  }
  const bool gives_destination = service == Service::kDatagram && state == IBV_QPS_RTR;
  return gives_destination ? learn_destination(attributes) : Status{};
}

// librdmacm would repeat INIT first, only for access rights that move_to() has set already.
Status QueuePair::make_ready_to_send() {
  const Status status = move_to(IBV_QPS_RTR);
  return status ? move_to(IBV_QPS_RTS) : status;
}

Status QueuePair::learn_destination(ibv_qp_attr& path) {
  route_.reset(ibv_create_ah(&queues_->domain(), &path.ah_attr));
  if (!route_) return failure(errno, kSetUpFailed);
  destination_ = {.route = route_.get(),
                  .queue_pair = path.dest_qp_num,
                  .key = kDatagramKey,
                  .max_bytes = 128U << path.path_mtu};
  return {};
}

}  // namespace weir::verbs
