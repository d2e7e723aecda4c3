#include "backends/verbs/queues.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "backends/verbs/failures.h"
#include "core/transport/errors.h"

namespace weir::verbs {
namespace {

using transport::Batch;
using transport::Completion;
using transport::CompletionKind;
using transport::CompletionStatus;
using transport::Payload;
using transport::Send;
using transport::Write;
using transport::WriteWithImm;

// How many receives or completions go through the stack in one call of the provider.
constexpr std::size_t kChunk = 32;

constexpr Error kCannotCreate{
    std::errc::no_buffer_space,
    "the RDMA device has no room for another queue pair; use smaller queues or fewer connections"};

// Batch has checked everything that a healthy device could refuse.
Status status_of(int result) {
  return result == 0 ? Status{} : failure(result, transport::kDeviceFailed);
}

ibv_sge scatter_entry(const std::byte* data, std::uint32_t length, std::uint32_t key) {
  return {.addr = reinterpret_cast<std::uintptr_t>(data), .length = length, .lkey = key};
}

// Soft-RoCE needs the inline flag with ibv_wr_* too. Other providers ignore it there.
unsigned flags_of(bool signalled, const Payload& payload) {
  return (signalled ? unsigned{IBV_SEND_SIGNALED} : 0) |
         (payload.is_inline ? unsigned{IBV_SEND_INLINE} : 0);
}

void begin(ibv_qp_ex& builder, const Send&) { ibv_wr_send(&builder); }

void begin(ibv_qp_ex& builder, const Write& write) {
  ibv_wr_rdma_write(&builder, write.target.key, write.target.address);
}

void begin(ibv_qp_ex& builder, const WriteWithImm& write) {
  ibv_wr_rdma_write_imm(&builder, write.target.key, write.target.address, htonl(write.immediate));
}

int post_in_place(ibv_qp_ex& builder, const Batch& batch) {
  ibv_wr_start(&builder);
  batch.for_each([&](const auto& verb, const Payload& payload) {
    builder.wr_id = verb.id;
    builder.wr_flags = flags_of(verb.signalled, payload);
    begin(builder, verb);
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

void describe(ibv_send_wr& request, const Send&) { request.opcode = IBV_WR_SEND; }

void describe(ibv_send_wr& request, const Write& write) {
  request.opcode = IBV_WR_RDMA_WRITE;
  request.wr.rdma = {.remote_addr = write.target.address, .rkey = write.target.key};
}

void describe(ibv_send_wr& request, const WriteWithImm& write) {
  request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  request.wr.rdma = {.remote_addr = write.target.address, .rkey = write.target.key};
  request.imm_data = htonl(write.immediate);
}

int post_as_chain(ibv_qp& pair, const Batch& batch) {
  std::array<ibv_send_wr, Batch::kMaxRequests> requests;
  std::array<ibv_sge, Batch::kMaxRequests> entries;
  std::size_t count = 0;
  batch.for_each([&](const auto& verb, const Payload& payload) {
    entries[count] = scatter_entry(payload.data, payload.length, payload.key);
    ibv_send_wr& request = requests[count] = {};
    request.wr_id = verb.id;
    request.sg_list = &entries[count];
    request.num_sge = payload.length != 0 ? 1 : 0;
    request.send_flags = flags_of(verb.signalled, payload);
    describe(request, verb);
    if (count != 0) requests[count - 1].next = &request;
    ++count;
  });
  ibv_send_wr* refused = nullptr;
  return count == 0 ? 0 : ibv_post_send(&pair, requests.data(), &refused);
}

[[gnu::cold]] CompletionStatus translate_failure(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_WR_FLUSH_ERR:
      return CompletionStatus::kFlushed;
    case IBV_WC_LOC_LEN_ERR:
      return CompletionStatus::kLocalLength;
    case IBV_WC_LOC_PROT_ERR:
      return CompletionStatus::kLocalProtection;
    case IBV_WC_LOC_ACCESS_ERR:
      return CompletionStatus::kLocalAccess;
    case IBV_WC_LOC_QP_OP_ERR:
      return CompletionStatus::kLocalOperation;
    case IBV_WC_REM_ACCESS_ERR:
      return CompletionStatus::kRemoteAccess;
    case IBV_WC_REM_INV_REQ_ERR:
      return CompletionStatus::kRemoteInvalidRequest;
    case IBV_WC_REM_OP_ERR:
      return CompletionStatus::kRemoteOperation;
    case IBV_WC_RETRY_EXC_ERR:
      return CompletionStatus::kRetriesExceeded;
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return CompletionStatus::kRnrRetriesExceeded;
    default:
      return CompletionStatus::kOther;
  }
}

Completion translate(const ibv_wc& raw) {
  Completion completion{raw.wr_id, 0, 0, CompletionStatus::kSuccess, CompletionKind::kRequest};
  if (raw.status != IBV_WC_SUCCESS) {
    completion.status = translate_failure(raw.status);  // The opcode and length are garbage.
  } else if (raw.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
    completion.kind = CompletionKind::kReceivedWriteWithImm;
    completion.length = raw.byte_len;
    completion.immediate = ntohl(raw.imm_data);
  } else if ((raw.opcode & IBV_WC_RECV) != 0) {
    completion.kind = CompletionKind::kReceivedSend;
    completion.length = raw.byte_len;
  }
  return completion;
}

}  // namespace

Result<Queues> Queues::create(const Device& device, transport::EndpointId endpoint,
                              transport::QueueSizes wanted, PostPath path) {
  const transport::DeviceLimits limits = device.limits();
  Queues queues;
  transport::QueueSizes& sizes = queues.sizes_;
  sizes = {.send_depth = std::min(wanted.send_depth, limits.max_queue_depth),
           .receive_depth = std::min(wanted.receive_depth, limits.max_queue_depth),
           .inline_bytes = std::min(wanted.inline_bytes, Batch::kMaxInlineBytes)};

  queues.domain_.reset(ibv_alloc_pd(&device.context()));
  if (!queues.domain_) return failure(errno, kCannotCreate);
  queues.completions_.reset(ibv_create_cq(&device.context(),
                                          static_cast<int>(sizes.send_depth + sizes.receive_depth),
                                          Device::tag(endpoint), &device.completion_channel(), 0));
  if (!queues.completions_) return pinning_failure(errno, kCannotCreate);

  std::uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE;
  if (!limits.is_iwarp) operations |= IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;

  // No query gives the inline limit, which on mlx5 also falls as the queue gets deeper. And
  // providers differ in the errno for it, and in the one for having no ibv_wr_*. So try each.
  for (;; sizes.inline_bytes /= 2) {
    if (path == PostPath::kBest && queues.try_to_create_pair(endpoint, operations)) return queues;
    if (queues.try_to_create_pair(endpoint, 0)) return queues;
    if (sizes.inline_bytes == 0) return pinning_failure(errno, kCannotCreate);
  }
}

bool Queues::try_to_create_pair(transport::EndpointId endpoint, std::uint64_t builder_operations) {
  ibv_qp_init_attr_ex attributes{};
  attributes.qp_context = Device::tag(endpoint);
  attributes.send_cq = attributes.recv_cq = completions_.get();
  attributes.cap = {.max_send_wr = sizes_.send_depth,
                    .max_recv_wr = sizes_.receive_depth,
                    .max_send_sge = 1,
                    .max_recv_sge = 1,
                    .max_inline_data = sizes_.inline_bytes};
  attributes.qp_type = IBV_QPT_RC;
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD;
  attributes.pd = domain_.get();
  if (builder_operations != 0) {
    attributes.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.send_ops_flags = builder_operations;
  }
  pair_.reset(ibv_create_qp_ex(domain_->context, &attributes));
  if (!pair_) return false;

  if (builder_operations != 0) builder_ = ibv_qp_to_qp_ex(pair_.get());
  // The depths may have been rounded up too, but the completion queue has no room for that.
  sizes_.inline_bytes = attributes.cap.max_inline_data;
  return true;
}

Status Queues::post(const Batch& batch) {
  return status_of(builder_ != nullptr ? post_in_place(*builder_, batch)
                                       : post_as_chain(*pair_, batch));
}

Status Queues::post_receives(std::span<const transport::Receive> receives) {
  std::array<ibv_recv_wr, kChunk> requests;
  std::array<ibv_sge, kChunk> entries;
  while (!receives.empty()) {
    const std::size_t count = std::min(receives.size(), kChunk);
    for (std::size_t i = 0; i < count; ++i) {
      const transport::LocalBuffer& buffer = receives[i].buffer;
      entries[i] = scatter_entry(buffer.data, buffer.length, buffer.key);
      requests[i] = {.wr_id = receives[i].id,
                     .next = i + 1 < count ? &requests[i + 1] : nullptr,
                     .sg_list = &entries[i],
                     .num_sge = buffer.length != 0 ? 1 : 0};
    }
    ibv_recv_wr* refused = nullptr;
    if (ibv_post_recv(pair_.get(), requests.data(), &refused) != 0) return transport::kDeviceFailed;
    receives = receives.subspan(count);
  }
  return {};
}

Result<std::size_t> Queues::poll(std::span<Completion> completions) {
  std::array<ibv_wc, kChunk> raw;
  std::size_t taken = 0;
  while (taken < completions.size()) {
    const auto wanted = static_cast<int>(std::min(completions.size() - taken, kChunk));
    const int found = ibv_poll_cq(completions_.get(), wanted, raw.data());
    if (found < 0 && taken == 0) return transport::kDeviceFailed;
    for (int i = 0; i < found; ++i) completions[taken++] = translate(raw[i]);
    if (found < wanted) break;
  }
  return taken;
}

Status Queues::arm() { return status_of(ibv_req_notify_cq(completions_.get(), 0)); }

}  // namespace weir::verbs
