#include "props/stand_in/provider_faults.h"

#include <cerrno>
#include <cstdint>

#include "props/stand_in/queue_pair.h"
#include "props/stand_in/quirks.h"

namespace weir::stand_in {
namespace {

// `last_length` is that of the request before it in the chain, and becomes its own.
int post_one(QueuePair& pair, ibv_send_wr request, std::uint32_t& last_length) {
  if (quirks.link == Link::kIwarp && request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) return EINVAL;
  if (quirks.ignores_inline_flag) request.send_flags &= ~unsigned{IBV_SEND_INLINE};

  std::uint32_t length = 0;
  for (int i = 0; i < request.num_sge; ++i) length += request.sg_list[i].length;
  if ((request.send_flags & IBV_SEND_INLINE) != 0 && length > quirks.most_inline_posted) {
    return EINVAL;
  }

  const bool has_key_zero = request.opcode != IBV_WR_SEND && request.wr.rdma.rkey == 0;
  const bool is_garbled = length == 0 && ((quirks.inherits_lengths && last_length != 0) ||
                                          (quirks.refuses_key_zero && has_key_zero));
  ibv_sge unregistered{.addr = 0, .length = 1, .lkey = 0};
  if (is_garbled) {
    request.sg_list = &unregistered;
    request.num_sge = 1;
    request.send_flags &= ~unsigned{IBV_SEND_INLINE};
  }
  last_length = length;

  request.next = nullptr;
  ibv_send_wr* refused = nullptr;
  return pair.post(&request, &refused);
}

int post_send(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
  std::uint32_t last_length = 0;
  for (ibv_send_wr* request = first; request != nullptr; request = request->next) {
    if (const int error = post_one(static_cast<QueuePair&>(*pair), *request, last_length)) {
      *refused = request;
      return error;
    }
  }
  return 0;
}

int post_receive(ibv_qp* pair, ibv_recv_wr* first, ibv_recv_wr** refused) {
  for (const ibv_recv_wr* request = first; request != nullptr; request = request->next) {
    if (request->num_sge != 0) continue;
    *refused = first;
    return EINVAL;
  }
  return static_cast<QueuePair*>(pair)->post(first, refused);
}

}  // namespace

void add_provider_faults(ibv_context_ops& operations) {
  if (quirks.link == Link::kIwarp || quirks.ignores_inline_flag || quirks.inherits_lengths ||
      quirks.refuses_key_zero || quirks.most_inline_posted < quirks.most_inline_granted) {
    operations.post_send = post_send;
  }
  if (quirks.needs_receive_entry) operations.post_recv = post_receive;
}

}  // namespace weir::stand_in
