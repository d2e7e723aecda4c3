#include "backends/verbs/queue_pair.h"

#include <cerrno>
#include <utility>

#include "backends/verbs/failures.h"
#include "backends/verbs/region.h"
#include "core/transport/assert.h"

namespace weir::verbs {
namespace {

// What the peer is asked for, as rsockets asks. For RNR it means "for ever".
constexpr std::uint8_t kMostRetries = 7;

// A silent peer is given up after seven tries of 4.096 us * 2^17 each: about four seconds, and not
// the connection manager's usual seventeen. Soft-RoCE would take kMostRetries for "for ever".
constexpr std::uint8_t kAckTimeoutExponent = 17;
constexpr std::uint8_t kOwnRetries = 6;

// How long the peer pauses when it finds no receive here: 2.56 ms. The connection manager's 655 ms
// would stall the stream behind every control message that comes early.
constexpr std::uint8_t kRnrTimerCode = 16;

}  // namespace

QueuePair::QueuePair(std::mutex& mutex, transport::EndpointId id, Handle<rdma_cm_id> cm_id,
                     Role role, PostPath path)
    : endpoint_(mutex, id, std::move(cm_id), this),
      path_(path),
      owes_answer_(role == Role::kAcceptor) {}

QueuePair::~QueuePair() {
  disconnect();
  endpoint_.close();  // Before the members that its events use.
  const std::scoped_lock lock(endpoint_.mutex());
  if (device_) device_->users().erase(id());
}

Result<transport::QueueSizes> QueuePair::create(transport::QueueSizes wanted,
                                                transport::Service service) {
  if (service != transport::Service::kReliable) return transport::kUnsupported;
  wanted.fetch_depth = 0;
  WEIR_ASSERT(device_ && !queues_);
  Result<Queues> queues = Queues::create(*device_, id(), wanted, path_);
  if (!queues) return queues.error();

  const std::scoped_lock lock(endpoint_.mutex());
  queues_ = std::move(*queues);
  if (const Status status = move_to(IBV_QPS_INIT); !status) return status.error();
  return queues_->sizes();
}

Result<std::unique_ptr<transport::Region>> QueuePair::allocate(std::size_t bytes,
                                                               transport::Access access) {
  WEIR_ASSERT(queues_.has_value());
  return allocate_region(queues_->domain(), bytes, access);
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
  request.initiator_depth = limits().is_iwarp ? 1 : 0;
  if (rdma_connect(endpoint_.cm_id(), &request) != 0) return failure(errno, kSetUpFailed);
  return {};
}

Status QueuePair::accept(std::span<const std::byte> private_data) {
  const std::scoped_lock lock(endpoint_.mutex());
  rdma_conn_param reply = parameters(private_data);
  reply.responder_resources = limits().is_iwarp ? 1 : 0;
  if (const Status status = make_ready_to_send(); !status) return status;
  owes_answer_ = false;  // If it fails, the kernel refuses the request.
  if (rdma_accept(endpoint_.cm_id(), &reply) != 0) return failure(errno, kSetUpFailed);
  return {};
}

void QueuePair::refuse(std::span<const std::byte> private_data) {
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

void QueuePair::on_route_known(std::shared_ptr<Device> device) {
  device_ = std::move(device);
  device_->users().insert(id());
  local_ = endpoint_.local_address();
  peer_ = endpoint_.peer_address();
}

Status QueuePair::on_reply() {
  Status status = make_ready_to_send();
  if (status && rdma_establish(endpoint_.cm_id()) != 0) status = failure(errno, kSetUpFailed);
  if (!status) rdma_reject(endpoint_.cm_id(), nullptr, 0);
  return status;
}

void QueuePair::on_established() {
  if (disconnected_) rdma_disconnect(endpoint_.cm_id());
}

rdma_conn_param QueuePair::parameters(std::span<const std::byte> private_data) const {
  WEIR_ASSERT(queues_ && private_data.size() <= transport::kMaxPrivateDataBytes);
  rdma_conn_param parameters{};
  parameters.private_data = private_data.data();
  parameters.private_data_len = static_cast<std::uint8_t>(private_data.size());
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
  if (!limits().is_iwarp) {
    // Whatever the peer asked for, it gets no reads and no atomics.
    attributes.qp_access_flags &= IBV_ACCESS_REMOTE_WRITE;
    attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 0;
  }
  if (const int error = ibv_modify_qp(&queues_->pair(), &attributes, mask)) {
    return failure(error, kSetUpFailed);
  }
  return {};
}

Status QueuePair::make_ready_to_send() {
  // INIT again, because the access rights are known only once the peer is.
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (const Status status = move_to(state); !status) return status;
  }
  return {};
}

}  // namespace weir::verbs
