// The one device, which is always there.
#include "props/stand_in/device.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

#include "core/transport/assert.h"
#include "props/stand_in/completions.h"
#include "props/stand_in/provider_faults.h"
#include "props/stand_in/queue_pair.h"
#include "props/stand_in/quirks.h"

#undef ibv_query_port

namespace weir::stand_in {
namespace {

std::atomic<ibv_context*> newest_context = nullptr;

ibv_device* the_device() {
  static ibv_device device{._ops = {},
                           .node_type = IBV_NODE_CA,
                           .transport_type = IBV_TRANSPORT_IB,
                           .name = "stand_in0",
                           .dev_name = "",
                           .dev_path = "",
                           .ibdev_path = ""};
  return &device;
}

}  // namespace

ibv_pd& shared_domain() {
  static ibv_pd* const domain = ibv_alloc_pd(ibv_open_device(the_device()));
  return *domain;
}

void fail_newest_context() {
  ibv_context* const context = newest_context;
  Context::of(context).events.raise(context->async_fd, IBV_EVENT_DEVICE_FATAL, nullptr);
}

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  static std::array<ibv_device*, 2> list{the_device(), nullptr};
  if (num_devices != nullptr) *num_devices = 1;
  return list.data();
}

void ibv_free_device_list(ibv_device** /*list*/) {}

ibv_context* ibv_open_device(ibv_device* device) {
  const int async_fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
  if (async_fd < 0) return nullptr;
  const auto kind = quirks.link == Link::kIwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
  if (device->transport_type != kind) device->transport_type = kind;
  auto* const extended = new Context{};
  ibv_context* const context = &extended->context;
  if (quirks.builder != Builder::kAbsent) {
    context->abi_compat = __VERBS_ABI_IS_EXTENDED;
    extended->sz = sizeof(verbs_context);
    extended->create_qp_ex = [](ibv_context* /*context*/, ibv_qp_init_attr_ex* attributes) {
      return ibv_create_qp(attributes->pd, reinterpret_cast<ibv_qp_init_attr*>(attributes));
    };
  }
  context->device = device;
  context->cmd_fd = -1;
  context->async_fd = async_fd;
  context->num_comp_vectors = 1;
  context->ops.poll_cq = [](ibv_cq* queue, int most, ibv_wc* completions) {
    return static_cast<CompletionQueue*>(queue)->poll(most, completions);
  };
  context->ops.req_notify_cq = [](ibv_cq* queue, int /*solicited_only*/) {
    static_cast<CompletionQueue*>(queue)->arm();
    return 0;
  };
  context->ops.post_send = [](ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
    return static_cast<QueuePair*>(pair)->post(first, refused);
  };
  context->ops.post_recv = [](ibv_qp* pair, ibv_recv_wr* first, ibv_recv_wr** refused) {
    return static_cast<QueuePair*>(pair)->post(first, refused);
  };
  add_provider_faults(context->ops);
  newest_context = context;
  return context;
}

int ibv_close_device(ibv_context* context) {
  WEIR_ASSERT(users_of(context) == 0);
  close(context->async_fd);
  delete &Context::of(context);
  return 0;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* device_attr) {
  *device_attr = {};
  device_attr->vendor_id = quirks.vendor_id;
  device_attr->max_qp_wr = kMaxQueueDepth;
  device_attr->max_cqe = 2 * kMaxQueueDepth;
  device_attr->max_sge = kMaxScatterEntries;
  device_attr->phys_port_cnt = 1;
  return 0;
}

int ibv_query_port(ibv_context* /*context*/, std::uint8_t /*port_num*/,
                   _compat_ibv_port_attr* port_attr) {
  reinterpret_cast<ibv_port_attr*>(port_attr)->link_layer =
      quirks.link == Link::kInfiniBand ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  return 0;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  return Context::of(context).events.take(context->async_fd, *event) ? 0 : -1;
}

void ibv_ack_async_event(ibv_async_event* event) {
  if (const ibv_cq* queue = event->element.cq) Context::of(queue->context).events.acknowledge();
}

ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

int ibv_fork_init() { return 0; }

}  // extern "C"

}  // namespace weir::stand_in
