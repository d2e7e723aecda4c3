// Turns a batch into the provider's calls, by either of libibverbs' two ways of posting. Each
// returns zero or an errno.
#pragma once

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/transport/batch.h"

namespace weir::verbs {

inline ibv_sge scatter_entry(const std::byte* data, std::uint32_t length, std::uint32_t key) {
  return {.addr = reinterpret_cast<std::uintptr_t>(data), .length = length, .lkey = key};
}

// Soft-RoCE needs the inline flag with ibv_wr_* too. Other providers ignore it there.
template <typename Verb>
unsigned flags_of(const Verb& verb, const transport::Payload& payload) {
  return (verb.signalled ? unsigned{IBV_SEND_SIGNALED} : 0) |
         (payload.is_inline ? unsigned{IBV_SEND_INLINE} : 0) |
         (transport::kIsFenced<Verb> ? unsigned{IBV_SEND_FENCE} : 0);
}

inline void build(ibv_qp_ex& builder, const transport::Send& /*send*/) { ibv_wr_send(&builder); }

inline void build(ibv_qp_ex& builder, const transport::Write& write) {
  ibv_wr_rdma_write(&builder, write.target.key, write.target.address);
}

inline void build(ibv_qp_ex& builder, const transport::WriteWithImm& write) {
  ibv_wr_rdma_write_imm(&builder, write.target.key, write.target.address, htonl(write.immediate));
}

inline void build(ibv_qp_ex& builder, const transport::Read& read) {
  ibv_wr_rdma_read(&builder, read.target.key, read.target.address);
}

inline void build(ibv_qp_ex& builder, const transport::CompareSwap& atomic) {
  ibv_wr_atomic_cmp_swp(&builder, atomic.target.key, atomic.target.address, atomic.compare,
                        atomic.swap);
}

inline void build(ibv_qp_ex& builder, const transport::FetchAdd& atomic) {
  ibv_wr_atomic_fetch_add(&builder, atomic.target.key, atomic.target.address, atomic.addend);
}

template <typename AnyBatch>
int post_in_place(ibv_qp_ex& builder, const AnyBatch& batch) {
  ibv_wr_start(&builder);
  batch.for_each([&](const auto& verb, const transport::Payload& payload) {
    builder.wr_id = verb.id;
    builder.wr_flags = flags_of(verb, payload);
    build(builder, verb);
    if (payload.is_inline) {
      // Never the list form: Soft-RoCE's sends no bytes and reports success.
      ibv_wr_set_inline_data(&builder, const_cast<std::byte*>(payload.data), payload.length);
    } else {
      // Every request needs a setter. An entry of length zero would mean 2 GiB to mlx5.
      const ibv_sge entry = scatter_entry(payload.data, payload.length, payload.key);
      ibv_wr_set_sge_list(&builder, payload.length != 0 ? 1 : 0, &entry);
    }
  });
  return ibv_wr_complete(&builder);
}

inline void describe(ibv_send_wr& request, const transport::Send& /*send*/) {
  request.opcode = IBV_WR_SEND;
}

inline void describe(ibv_send_wr& request, const transport::Write& write) {
  request.opcode = IBV_WR_RDMA_WRITE;
  request.wr.rdma = {.remote_addr = write.target.address, .rkey = write.target.key};
}

inline void describe(ibv_send_wr& request, const transport::WriteWithImm& write) {
  request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  request.wr.rdma = {.remote_addr = write.target.address, .rkey = write.target.key};
  request.imm_data = htonl(write.immediate);
}

inline void describe(ibv_send_wr& request, const transport::Read& read) {
  request.opcode = IBV_WR_RDMA_READ;
  request.wr.rdma = {.remote_addr = read.target.address, .rkey = read.target.key};
}

inline void describe(ibv_send_wr& request, const transport::CompareSwap& atomic) {
  request.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
  request.wr.atomic = {.remote_addr = atomic.target.address,
                       .compare_add = atomic.compare,
                       .swap = atomic.swap,
                       .rkey = atomic.target.key};
}

inline void describe(ibv_send_wr& request, const transport::FetchAdd& atomic) {
  request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
  request.wr.atomic = {.remote_addr = atomic.target.address,
                       .compare_add = atomic.addend,
                       .swap = 0,
                       .rkey = atomic.target.key};
}

inline void describe(ibv_send_wr& request, const transport::DatagramSend& send) {
  request.opcode = IBV_WR_SEND;
  request.wr.ud = {.ah = static_cast<ibv_ah*>(send.destination.route),
                   .remote_qpn = send.destination.queue_pair,
                   .remote_qkey = send.destination.key};
}

inline int post_whole(ibv_qp& pair, ibv_send_wr* first) {
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(&pair, first, &refused);
}

// Starts a new call for each empty request that follows a full one. See Driver.
inline int post_in_parts(ibv_qp& pair, ibv_send_wr* first) {
  for (ibv_send_wr* last = first; last->next != nullptr;) {
    ibv_send_wr* const next = last->next;
    if (last->num_sge != 0 && next->num_sge == 0) {
      last->next = nullptr;
      if (const int error = post_whole(pair, first)) return error;
      first = next;
    }
    last = next;
  }
  return post_whole(pair, first);
}

// An empty request still points to an entry, of length zero: irdma reads the first in any case.
template <typename AnyBatch>
int post_as_chain(ibv_qp& pair, const AnyBatch& batch, int (*post)(ibv_qp&, ibv_send_wr*)) {
  std::array<ibv_send_wr, AnyBatch::kMaxRequests> requests;
  std::array<ibv_sge, AnyBatch::kMaxRequests> entries;
  if (batch.size() == 0) return 0;
  ibv_send_wr* request = requests.data();  // Not cleared: only the opcode's own fields are read.
  ibv_sge* entry = entries.data();
  batch.for_each([&](const auto& verb, const transport::Payload& payload) {
    *entry = scatter_entry(payload.data, payload.length, payload.is_inline ? 0 : payload.key);
    request->wr_id = verb.id;
    request->next = request + 1;
    request->sg_list = entry++;
    request->num_sge = payload.length != 0 ? 1 : 0;
    request->send_flags = flags_of(verb, payload);
    describe(*request++, verb);
  });
  request[-1].next = nullptr;
  return post(pair, requests.data());
}

}  // namespace weir::verbs
