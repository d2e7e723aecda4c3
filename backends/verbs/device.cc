#include "backends/verbs/device.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "backends/linux/locked_memory.h"
#include "backends/verbs/failures.h"

namespace weir::verbs {
namespace {

using transport::EndpointId;
using transport::Event;
using transport::EventKind;

static_assert(sizeof(void*) >= sizeof(EndpointId), "a queue's context holds an EndpointId");

constexpr Error kCannotOpen{
    std::errc::no_such_device,
    "cannot open the RDMA device; install its provider (ibverbs-providers), and check the "
    "permissions of /dev/infiniband and 'ulimit -l'"};
constexpr Error kPeerBrokeRules{
    std::errc::protocol_error,
    "the peer sent an RDMA request that it had no right to; check that it is Weir or rsockets"};
constexpr Error kQueueFailed{
    std::errc::connection_aborted,
    "the RDMA device reported a fatal error on this connection; see the kernel's log"};

EndpointId endpoint_of(void* tag) { return reinterpret_cast<EndpointId>(tag); }

bool is_transient(int number) { return number == EAGAIN || number == EINTR; }

}  // namespace

Result<std::shared_ptr<Device>> Device::open(ibv_device& adapter) {
  Handle<ibv_context> context(ibv_open_device(&adapter));
  if (!context) return failure(errno, kCannotOpen);
  Handle<ibv_comp_channel> channel(ibv_create_comp_channel(context.get()));
  if (!channel) return failure(errno, kCannotOpen);
  set_nonblocking(context->async_fd);
  set_nonblocking(channel->fd);

  ibv_device_attr attributes{};
  if (const int error = ibv_query_device(context.get(), &attributes)) {
    return failure(error, kCannotOpen);
  }
  // One completion queue serves both work queues.
  const int depth = std::min(attributes.max_qp_wr, attributes.max_cqe / 2);
  // The connection manager carries it in a byte, and takes 255 for "the most".
  const int fetches =
      std::min({attributes.max_qp_rd_atom, attributes.max_qp_init_rd_atom, RDMA_MAX_RESP_RES - 1});
  const transport::DeviceLimits limits{
      .max_queue_depth = static_cast<std::uint32_t>(depth),
      .is_iwarp = adapter.transport_type == IBV_TRANSPORT_IWARP,
      .locked_memory_bytes = os::locked_memory_limit().value_or(SIZE_MAX),
      .max_fetch_depth = static_cast<std::uint32_t>(fetches),
      .has_atomics = attributes.atomic_cap != IBV_ATOMIC_NONE};
  return std::make_shared<Device>(std::move(context), std::move(channel), limits);
}

Device::Device(Handle<ibv_context> context, Handle<ibv_comp_channel> channel,
               transport::DeviceLimits limits)
    : context_(std::move(context)), channel_(std::move(channel)), limits_(limits) {}

std::optional<Event> Device::take_completion_event() {
  ibv_cq* queue = nullptr;
  void* tag = nullptr;
  if (ibv_get_cq_event(channel_.get(), &queue, &tag) != 0) {
    failed_ |= !is_transient(errno);
    return std::nullopt;
  }
  ibv_ack_cq_events(queue, 1);
  return Event{.kind = EventKind::kCompletion, .endpoint = endpoint_of(tag)};
}

std::optional<Event> Device::take_async_event() {
  ibv_async_event raw{};
  if (ibv_get_async_event(context_.get(), &raw) != 0) {
    failed_ |= !is_transient(errno);
    return std::nullopt;
  }
  std::optional<Event> event;
  switch (raw.event_type) {
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      event = failed(endpoint_of(raw.element.qp->qp_context), kPeerBrokeRules);
      break;
    case IBV_EVENT_QP_FATAL:
      event = failed(endpoint_of(raw.element.qp->qp_context), kQueueFailed);
      break;
    case IBV_EVENT_CQ_ERR:
      event = failed(endpoint_of(raw.element.cq->cq_context), kQueueFailed);
      break;
    case IBV_EVENT_DEVICE_FATAL:
      failed_ = true;
      break;
    default:  // A port that goes down may come back, so each connection's retries decide.
      break;
  }
  ibv_ack_async_event(&raw);
  return event;
}

void Device::close_descriptors() const {
  for (const int descriptor : {channel_->fd, context_->async_fd, context_->cmd_fd}) {
    close(descriptor);
  }
}

}  // namespace weir::verbs
