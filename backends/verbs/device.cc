#include "backends/verbs/device.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "backends/linux/locked_memory.h"
#include "backends/verbs/completion_queue.h"
#include "backends/verbs/failures.h"
#include "core/transport/errors.h"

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

transport::DeviceLimits limits_of(const ibv_device& adapter, const ibv_device_attr& attributes,
                                  const Driver& driver) {
  // One completion queue serves both work queues.
  const int depth = std::min(attributes.max_qp_wr, attributes.max_cqe / 2);
  // The connection manager carries it in a byte, and takes 255 for "the most".
  const int fetches =
      std::min({attributes.max_qp_rd_atom, attributes.max_qp_init_rd_atom, RDMA_MAX_RESP_RES - 1});
  return {.max_queue_depth = static_cast<std::uint32_t>(depth),
          .max_completions = static_cast<std::uint32_t>(attributes.max_cqe),
          .is_iwarp = adapter.transport_type == IBV_TRANSPORT_IWARP,
          .flushes_exactly = driver.flushes_exactly,
          .locked_memory_bytes = os::locked_memory_limit().value_or(SIZE_MAX),
          .max_fetch_depth = static_cast<std::uint32_t>(fetches),
          .has_atomics = attributes.atomic_cap != IBV_ATOMIC_NONE,
          .shares_completion_queues = driver.shares_completion_queues};
}

}  // namespace

Result<std::shared_ptr<Device>> Device::open(ibv_device& adapter, const Placement& placement) {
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
  for (int* descriptor : {&context->cmd_fd, &context->async_fd, &channel->fd}) {
    placement.move(*descriptor);
  }
  return std::make_shared<Device>(std::move(context), std::move(channel), attributes);
}

Device::Device(Handle<ibv_context> context, Handle<ibv_comp_channel> channel,
               const ibv_device_attr& attributes)
    : context_(std::move(context)),
      channel_(std::move(channel)),
      driver_(Driver::of(attributes.vendor_id)),
      limits_(limits_of(*context_->device, attributes, driver_)) {
  for (int port = 1; port <= attributes.phys_port_cnt; ++port) {
    ibv_port_attr link{};
    if (ibv_query_port(context_.get(), static_cast<std::uint8_t>(port), &link) == 0 &&
        link.link_layer == IBV_LINK_LAYER_INFINIBAND) {
      infiniband_ports_.insert(port);
    }
  }
}

Result<std::unique_ptr<transport::CompletionQueue>> Device::create_completion_queue(
    std::uint32_t capacity) {
  return CompletionQueue::create(shared_from_this(), capacity);
}

Status Device::add_user(EndpointId user, std::optional<EndpointId> queue) {
  const std::scoped_lock lock(mutex_);
  if (has_failed_) return transport::kDeviceFailed;
  users_[user] = queue;
  return {};
}

void Device::remove_user(EndpointId user) {
  const std::scoped_lock lock(mutex_);
  users_.erase(user);
}

void Device::read_completion_event(std::vector<Event>& events) {
  ibv_cq* queue = nullptr;
  void* tag = nullptr;
  if (ibv_get_cq_event(channel_.get(), &queue, &tag) != 0) {
    // The kernel ends both descriptors together, so the reader of the other one reports it.
    has_completion_events_ = is_transient(errno);
    return;
  }
  ibv_ack_cq_events(queue, 1);
  events.push_back({.kind = EventKind::kCompletion, .endpoint = endpoint_of(tag)});
}

void Device::read_async_event(std::vector<Event>& events) {
  ibv_async_event raw{};
  if (ibv_get_async_event(context_.get(), &raw) != 0) {
    if (!is_transient(errno)) fail(events);
    return;
  }
  switch (raw.event_type) {
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      events.push_back(failed(endpoint_of(raw.element.qp->qp_context), kPeerBrokeRules));
      break;
    case IBV_EVENT_QP_FATAL:
      events.push_back(failed(endpoint_of(raw.element.qp->qp_context), kQueueFailed));
      break;
    case IBV_EVENT_CQ_ERR:
      fail_users_of(endpoint_of(raw.element.cq->cq_context), events);
      break;
    case IBV_EVENT_DEVICE_FATAL:
      fail(events);
      break;
    default:  // A port that goes down may come back, so each connection's retries decide.
      break;
  }
  ibv_ack_async_event(&raw);
}

void Device::fail(std::vector<Event>& events) {
  const std::scoped_lock lock(mutex_);
  has_failed_ = true;
  for (const auto& user : users_) events.push_back(failed(user.first, transport::kDeviceFailed));
}

void Device::fail_users_of(EndpointId queue, std::vector<Event>& events) {
  const std::scoped_lock lock(mutex_);
  for (const auto& user : users_) {
    if (user.second == queue) events.push_back(failed(user.first, kQueueFailed));
  }
}

void Device::close_descriptors() const {
  for (const int descriptor : {channel_->fd, context_->async_fd, context_->cmd_fd}) {
    close(descriptor);
  }
}

}  // namespace weir::verbs
