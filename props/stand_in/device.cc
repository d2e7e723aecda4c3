// The one device, which is always there.
#include "props/stand_in/device.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

#include "core/transport/assert.h"
#include "props/stand_in/completions.h"
#include "props/stand_in/queue_pair.h"
#include "props/stand_in/quirks.h"

namespace weir::stand_in {
namespace {

std::atomic<const Context*> newest_context = nullptr;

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

void fail_newest_context() { eventfd_write(newest_context.load()->async_fd, 1); }

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  static std::array<ibv_device*, 2> list{the_device(), nullptr};
  if (num_devices != nullptr) *num_devices = 1;
  return list.data();
}

void ibv_free_device_list(ibv_device** /*list*/) {}

// The context is not an extended one, so requests come by ibv_post_send alone.
ibv_context* ibv_open_device(ibv_device* device) {
  const int async_fd = eventfd(0, EFD_CLOEXEC);
  if (async_fd < 0) return nullptr;
  auto* context = new Context{};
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
  newest_context = context;
  return context;
}

int ibv_close_device(ibv_context* context) {
  WEIR_ASSERT(users_of(context) == 0);
  close(context->async_fd);
  delete static_cast<Context*>(context);
  return 0;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* device_attr) {
  *device_attr = {};
  device_attr->max_qp_wr = kMaxQueueDepth;
  device_attr->max_cqe = 2 * kMaxQueueDepth;
  device_attr->max_sge = kMaxScatterEntries;
  device_attr->phys_port_cnt = 1;
  return 0;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  if (eventfd_t count = 0; eventfd_read(context->async_fd, &count) != 0) return -1;
  event->event_type = IBV_EVENT_DEVICE_FATAL;
  return 0;
}

void ibv_ack_async_event(ibv_async_event* /*event*/) {}

ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

int ibv_fork_init() { return 0; }

}  // extern "C"

}  // namespace weir::stand_in
