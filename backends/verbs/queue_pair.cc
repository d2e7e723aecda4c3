#include "backends/verbs/queue_pair.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "backends/verbs/completion_queue.h"
#include "backends/verbs/failures.h"
#include "backends/verbs/region.h"
#include "core/transport/assert.h"
#include "core/transport/errors.h"

namespace weir::verbs {
namespace {

using transport::Event;
using transport::EventKind;

// What the peer is asked for, as rsockets asks. For RNR it means "for ever".
constexpr std::uint8_t kMostRetries = 7;

// The reason for a refusal when the peer still has a connection to this queue pair's number, from
// before this host restarted. The peer ends that one as it refuses, which takes a round trip.
constexpr int kStaleConnection = 10;
constexpr int kMostRepeats = 3;

}  // namespace

QueuePair::~QueuePair() {
  disconnect();
  const ConnectionManager::Lock lock = host_.manager.lock_between_events(*this);
  if (device_) device_->remove_user(info_.id);
  if (is_in_iwarp_handshake()) {
    host_.manager.park(lock, cm_id_, std::make_shared<Queues>(std::move(*queues_)));
  } else {
    host_.manager.destroy(lock, cm_id_);
  }
}

Status QueuePair::resolve(const Address& peer, const Address& local) {
  const std::scoped_lock lock(mutex_);
  return look_up(peer, local);
}

Status QueuePair::take_request(const Notice& notice) {
  const std::scoped_lock lock(mutex_);
  cm_id_ = notice.cm_id;
  stage_ = Stage::kRequested;
  fetches_served_by_peer_ = notice.fetches_served;
  host_.manager.adopt(*this, cm_id_);
  return learn_route();
}

Result<transport::QueueSizes> QueuePair::create(transport::QueueSizes wanted,
                                                transport::CompletionQueue& completions,
                                                transport::Service service) {
  WEIR_ASSERT(device_ && !queues_);
  if (const Status status = device_->add_user(info_.id, completions.id()); !status) {
    return status.error();
  }
  Result<Queues> queues = Queues::create(*device_, static_cast<CompletionQueue&>(completions),
                                         info_.id, wanted, service, host_.path);
  if (!queues) return queues.error();

  const std::scoped_lock lock(mutex_);
  queues_ = std::move(*queues);
  transitions_.emplace(*device_, *queues_, fabric_);
  info_.number = queues_->pair().qp_num;
  if (is_disconnected_) return kSetUpFailed;
  if (stage_ == Stage::kRequested) transitions_->take_options(*cm_id_);
  if (const Status status = transitions_->initialise(*cm_id_); !status) return status.error();
  return queues_->sizes();
}

Result<std::unique_ptr<transport::Region>> QueuePair::allocate(std::size_t bytes,
                                                               transport::Access access,
                                                               transport::Ordering ordering) {
  WEIR_ASSERT(queues_.has_value());
  return allocate_region(queues_->domain(), *device_, bytes, access, ordering);
}

Result<std::unique_ptr<transport::Region>> QueuePair::expose(std::span<std::byte> memory) {
  WEIR_ASSERT(queues_.has_value());
  return expose_region(queues_->domain(), memory);
}

Status QueuePair::connect(std::span<const std::byte> private_data) {
  const std::scoped_lock lock(mutex_);
  request_.assign(private_data.begin(), private_data.end());
  return send_request();
}

Status QueuePair::accept(std::span<const std::byte> private_data) {
  const std::scoped_lock lock(mutex_);
  if (is_disconnected_ || stage_ != Stage::kRequested) return kSetUpFailed;
  rdma_conn_param reply = parameters(private_data);
  reply.initiator_depth = std::min(reply.initiator_depth, fetches_served_by_peer_);
  if (device_->limits().is_iwarp && reply.responder_resources == 0) reply.responder_resources = 1;
  transitions_->offer_options(*cm_id_);
  const Status status = transitions_->make_ready_to_send(*cm_id_, fetches_served_by_peer_);
  if (!status) return status;
  if (rdma_accept(cm_id_, &reply) != 0) {
    stage_ = Stage::kEnded;  // The kernel has refused the request.
    return failure(errno, kSetUpFailed);
  }
  stage_ = Stage::kAccepting;
  return {};
}

void QueuePair::refuse(std::span<const std::byte> private_data) {
  WEIR_ASSERT(private_data.size() <= transport::kMaxPrivateDataBytes);
  const std::scoped_lock lock(mutex_);
  if (stage_ != Stage::kRequested) return;
  stage_ = Stage::kEnded;
  rdma_reject(cm_id_, private_data.data(), static_cast<std::uint8_t>(private_data.size()));
}

void QueuePair::confirm_established() {
  const std::scoped_lock lock(mutex_);
  // It fails harmlessly if the event is on its way. iWARP's handshake runs over TCP.
  if (stage_ == Stage::kAccepting && !device_->limits().is_iwarp) {
    rdma_notify(cm_id_, IBV_EVENT_COMM_EST);
  }
}

// The kernel drains the send queue and closes the TCP connection. The error state would reset it.
bool QueuePair::start_orderly_close() {
  const std::scoped_lock lock(mutex_);
  return stage_ == Stage::kEstablished && !is_disconnected_ && device_->limits().is_iwarp &&
         rdma_disconnect(cm_id_) == 0;
}

void QueuePair::disconnect() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_disconnected_, true)) return;
  if (transitions_) transitions_->enter_error_state();
  if (stage_ == Stage::kRequested) {
    stage_ = Stage::kEnded;
    rdma_reject(cm_id_, nullptr, 0);
  } else if (queues_ && cm_id_ != nullptr && !is_in_iwarp_handshake()) {
    rdma_disconnect(cm_id_);  // In mid-handshake it has no effect, and the next event makes up.
  }
}

Result<transport::Destination> QueuePair::peer_destination() const {
  const std::scoped_lock lock(mutex_);
  if (!transitions_) return transport::kUnsupported;
  return transitions_->peer_destination();
}

// The path record is the kernel's. On RoCE the address's GIDs come from the claimed IP addresses.
transport::Gid QueuePair::local_gid() const {
  const std::scoped_lock lock(mutex_);
  if (cm_id_ == nullptr || cm_id_->route.num_paths == 0) return {};
  return std::bit_cast<transport::Gid>(cm_id_->route.path_rec->sgid);
}

transport::Gid QueuePair::peer_gid() const {
  const std::scoped_lock lock(mutex_);
  if (cm_id_ == nullptr || cm_id_->route.num_paths == 0) return {};
  return std::bit_cast<transport::Gid>(cm_id_->route.path_rec->dgid);
}

Result<std::uint32_t> QueuePair::peer_number() const {
  const std::scoped_lock lock(mutex_);
  if (cm_id_ == nullptr) return kSetUpFailed;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  int mask = 0;
  if (rdma_init_qp_attr(cm_id_, &attributes, &mask) != 0) return failure(errno, kSetUpFailed);
  return attributes.dest_qp_num;
}

void QueuePair::handle(const Notice& notice, std::vector<Event>& events) {
  const std::scoped_lock lock(mutex_);
  const Result<std::optional<EventKind>> outcome = advance(notice);
  if (outcome && !*outcome) return;
  if (!outcome) stage_ = Stage::kEnded;
  events.push_back({.kind = outcome ? **outcome : EventKind::kFailed,
                    .endpoint = info_.id,
                    .private_data = notice.private_data,
                    .error = outcome ? Status{} : outcome.error()});
}

// An established connection has no need of events until it ends, so it is left to work.
void QueuePair::lose_events(Error error, std::vector<Event>& events) const {
  const Stage stage = stage_;
  if (stage != Stage::kEstablished && stage != Stage::kEnded) {
    events.push_back(failed(info_.id, error));
  }
}

Result<std::optional<EventKind>> QueuePair::advance(const Notice& notice) {
  using Outcome = Result<std::optional<EventKind>>;
  const auto then = [](Status status, std::optional<EventKind> kind = {}) {
    return status ? Outcome(kind) : Outcome(status.error());
  };
  switch (notice.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      return then(host_.manager.resolve_route(*cm_id_));
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      if (stage_ == Stage::kRepeating) return then(repeat_request());
      return then(learn_route(), EventKind::kRouteResolved);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      fetches_served_by_peer_ = notice.fetches_served;
      return then(take_reply(), EventKind::kEstablished);
    case RDMA_CM_EVENT_ESTABLISHED:  // At an acceptor, and on iWARP at a connector too.
      stage_ = Stage::kEstablished;
      if (is_disconnected_) rdma_disconnect(cm_id_);
      return {EventKind::kEstablished};
    case RDMA_CM_EVENT_DISCONNECTED:
      stage_ = Stage::kEnded;
      return {EventKind::kDisconnected};
    case RDMA_CM_EVENT_ADDR_CHANGE:  // A bond failed over, which the connection may survive.
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      return {std::nullopt};
    default:
      if (!may_repeat(notice)) return failure(notice.type, notice.status);
      // An identifier connects only once. The new one takes over its port.
      ++repeats_;
      stage_ = Stage::kRepeating;
      host_.manager.destroy(host_.manager.lock(), std::exchange(cm_id_, nullptr));
      return then(look_up(info_.peer, info_.local));
  }
}

Status QueuePair::look_up(const Address& peer, const Address& local) {
  const Result<rdma_cm_id*> cm_id = host_.manager.resolve_address(*this, peer, local, fabric_);
  if (!cm_id) return cm_id.error();
  cm_id_ = *cm_id;
  return {};
}

Status QueuePair::learn_route() {
  Result<std::shared_ptr<Device>> device = host_.devices.of(*cm_id_);
  if (!device) return device.error();
  device_ = std::move(*device);
  info_.device = device_.get();
  info_.local = source_of(*cm_id_);
  info_.peer = destination_of(*cm_id_);
  return device_->add_user(info_.id);
}

Status QueuePair::send_request() {
  if (is_disconnected_) return kSetUpFailed;
  rdma_conn_param request = parameters(request_);
  // iWARP's handshake ends with a read of no bytes by the connector.
  if (device_->limits().is_iwarp && request.initiator_depth == 0) request.initiator_depth = 1;
  transitions_->offer_options(*cm_id_);
  if (rdma_connect(cm_id_, &request) != 0) return connect_failure(errno);
  stage_ = Stage::kConnecting;
  return {};
}

Status QueuePair::repeat_request() {
  return cm_id_->verbs->device == device_->context().device ? send_request() : kSetUpFailed;
}

Status QueuePair::take_reply() {
  Status status = kSetUpFailed;
  if (!is_disconnected_) {
    transitions_->take_options(*cm_id_);
    status = transitions_->make_ready_to_send(*cm_id_, fetches_served_by_peer_);
  }
  if (status && rdma_establish(cm_id_) != 0) status = failure(errno, kSetUpFailed);
  if (status) {
    stage_ = Stage::kEstablished;
  } else {
    rdma_reject(cm_id_, nullptr, 0);
  }
  return status;
}

bool QueuePair::may_repeat(const Notice& refusal) const {
  return refusal.type == RDMA_CM_EVENT_REJECTED && refusal.status == kStaleConnection &&
         stage_ == Stage::kConnecting && !is_disconnected_ && repeats_ < kMostRepeats;
}

// Until that ends, which can take a minute, the kernel would block whoever disconnects, or destroys
// the identifier or the queue pair.
bool QueuePair::is_in_iwarp_handshake() const {
  return (stage_ == Stage::kConnecting || stage_ == Stage::kAccepting) &&
         device_->limits().is_iwarp;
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

}  // namespace weir::verbs
