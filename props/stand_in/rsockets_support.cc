// What only rsockets calls: the manager's synchronous side, and librdmacm's private helpers. Those
// have the names that rdma-core 44's static library gives them.
#include <fcntl.h>

#include <cstdint>
#include <utility>

#include "props/stand_in/device.h"
#include "props/stand_in/manager.h"

namespace weir::stand_in {
namespace {

int move_to(ibv_qp* pair, ibv_qp_state state) {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  return ibv_modify_qp(pair, &attributes, IBV_QP_STATE);
}

}  // namespace

extern "C" {

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  id->qp = ibv_create_qp(pd != nullptr ? pd : id->pd, qp_init_attr);
  return id->qp != nullptr ? move_to(id->qp, IBV_QPS_INIT) : -1;
}

// The id's completion queue and channel go with it.
void rdma_destroy_qp(rdma_cm_id* id) {
  ibv_destroy_qp(std::exchange(id->qp, nullptr));
  if (id->recv_cq != nullptr) ibv_destroy_cq(id->recv_cq);
  if (id->recv_cq_channel != nullptr) ibv_destroy_comp_channel(id->recv_cq_channel);
}

int rdma_get_request(rdma_cm_id* listen, rdma_cm_id** id) {
  if (complete(*listen) != 0) return -1;
  if (listen->event->event != RDMA_CM_EVENT_CONNECT_REQUEST) return fail_with(EINVAL, -1);
  *id = listen->event->id;
  (*id)->event = std::exchange(listen->event, nullptr);
  return make_synchronous(**id);
}

int rdmacore44_0_ucma_init() { return 0; }
void rdmacore44_0_ucma_ib_init() {}
int rdmacore44_0_ucma_complete(rdma_cm_id* id) { return complete(*id); }
int rdmacore44_0_ucma_max_qpsize(rdma_cm_id* /*id*/) { return kMaxQueueDepth; }
int rdmacore44_0_ucma_shutdown(rdma_cm_id* id) { return move_to(id->qp, IBV_QPS_ERR); }

int rdmacore44_0_ucma_addrlen(const sockaddr* address) {
  return address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

int rdmacore44_0_set_fd_nonblock(int fd, bool nonblocking) {
  const int flags = fcntl(fd, F_GETFL);
  return fcntl(fd, F_SETFL, nonblocking ? flags | O_NONBLOCK : flags & ~O_NONBLOCK);
}

// For datagram sockets, which the stand-in does not have.
ibv_ah* ibv_create_ah(ibv_pd*, ibv_ah_attr*) { return fail_with(EOPNOTSUPP, nullptr); }
int ibv_destroy_ah(ibv_ah*) { return EOPNOTSUPP; }
int ibv_query_gid(ibv_context*, std::uint8_t, int, ibv_gid*) { return fail_with(EOPNOTSUPP, -1); }

}  // extern "C"

}  // namespace weir::stand_in
