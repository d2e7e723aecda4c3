// Owners for rdma-core's objects.
#pragma once

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <memory>

namespace weir::verbs {

// These calls fail once the device is gone, and the kernel has then freed its side already. For the
// other way in which an identifier's fails, see ConnectionManager::read().
struct Destroy {
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_comp_channel* channel) const {
    // libibverbs still counts the queues that it failed to destroy, and keeps the descriptor open.
    if (ibv_destroy_comp_channel(channel) != 0) close(channel->fd);
  }
  void operator()(ibv_pd* domain) const { ibv_dealloc_pd(domain); }
  void operator()(ibv_ah* route) const { ibv_destroy_ah(route); }
  void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
  void operator()(ibv_qp* pair) const { ibv_destroy_qp(pair); }
  void operator()(rdma_event_channel* channel) const { rdma_destroy_event_channel(channel); }
  void operator()(rdma_cm_id* id) const { rdma_destroy_id(id); }
};

template <typename Object>
using Handle = std::unique_ptr<Object, Destroy>;

// An event that poll() announced is gone if its object was destroyed since, so no read may block.
inline void set_nonblocking(int descriptor) {
  fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
}

}  // namespace weir::verbs
