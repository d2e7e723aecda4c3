#include "backends/verbs/queues.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "backends/verbs/failures.h"
#include "backends/verbs/posting.h"
#include "core/transport/errors.h"

namespace weir::verbs {
namespace {

using transport::Batch;
using transport::Completion;
using transport::CompletionKind;
using transport::CompletionStatus;
using transport::Service;

// How many receives or completions go through the stack in one call of the provider.
constexpr std::size_t kChunk = 32;

constexpr Error kCannotCreate{
    std::errc::no_buffer_space,
    "the RDMA device has no room for another queue pair; use smaller queues or fewer connections"};

constexpr Error kConnectionEnded{
    std::errc::connection_reset,
    "the RDMA connection has ended, so bytes may be lost; check the link and the peer"};

// Batch has checked every argument, so what is invalid is the queue pair's state. cxgb4 refuses a
// post in the error state, where others flush it, and it negates the errno.
[[gnu::cold]] Error post_failure(int result) {
  const int number = std::abs(result);
  return number == EINVAL ? kConnectionEnded : failure(number, transport::kDeviceFailed);
}

Status status_of(int posted) { return posted == 0 ? Status{} : post_failure(posted); }

ibv_qp_type type_of(Service service) {
  if (service == Service::kReliable) return IBV_QPT_RC;
  return service == Service::kUnreliable ? IBV_QPT_UC : IBV_QPT_UD;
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

// Field by field: a Completion that is built aside and then copied stalls the processor.
inline void translate(const ibv_wc& raw, Completion& completion) {
  const bool succeeded = raw.status == IBV_WC_SUCCESS;  // If not, only the id is more than garbage.
  const bool is_receive = succeeded && (raw.opcode & IBV_WC_RECV) != 0;
  const bool has_immediate = is_receive && raw.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
  completion.id = raw.wr_id;
  completion.length = is_receive ? raw.byte_len : 0;
  completion.immediate = has_immediate ? ntohl(raw.imm_data) : 0;
  completion.status = succeeded ? CompletionStatus::kSuccess : translate_failure(raw.status);
  completion.kind = has_immediate ? CompletionKind::kReceivedWriteWithImm
                    : is_receive  ? CompletionKind::kReceivedSend
                                  : CompletionKind::kRequest;
}

}  // namespace

Result<Queues> Queues::create(const Device& device, transport::EndpointId endpoint,
                              transport::QueueSizes wanted, Service service, PostPath path) {
  const transport::DeviceLimits limits = device.limits();
  const bool is_reliable = service == Service::kReliable;
  if (limits.is_iwarp && !is_reliable) return transport::kUnsupported;

  Queues queues;
  queues.service_ = service;
  queues.has_atomics_ = limits.has_atomics;
  transport::QueueSizes& sizes = queues.sizes_;
  sizes = {.send_depth = std::clamp(wanted.send_depth, 1U, limits.max_queue_depth),
           .receive_depth = std::clamp(wanted.receive_depth, 1U, limits.max_queue_depth),
           .inline_bytes = std::min(wanted.inline_bytes, Batch::kMaxInlineBytes),
           .fetch_depth = is_reliable ? std::min(wanted.fetch_depth, limits.max_fetch_depth) : 0};

  queues.domain_.reset(ibv_alloc_pd(&device.context()));
  if (!queues.domain_) return failure(errno, kCannotCreate);
  queues.completions_.reset(ibv_create_cq(&device.context(),
                                          static_cast<int>(sizes.send_depth + sizes.receive_depth),
                                          Device::tag(endpoint), &device.completion_channel(), 0));
  if (!queues.completions_) return pinning_failure(errno, kCannotCreate);

  // Only what will be posted is named, since mlx5 sizes every slot for the largest verb.
  std::uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE;
  if (!limits.is_iwarp) operations |= IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  if (sizes.fetch_depth != 0) operations |= IBV_QP_EX_WITH_RDMA_READ;
  if (sizes.fetch_depth != 0 && limits.has_atomics) {
    operations |= IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
  }
  const bool builds_in_place = path == PostPath::kBest && service != Service::kDatagram;

  // No query gives the inline limit, which on mlx5 also falls as the queue gets deeper. And
  // providers differ in the errno for it, and in the one for having no ibv_wr_*. So try each.
  for (;; sizes.inline_bytes /= 2) {
    if (builds_in_place && queues.try_to_create_pair(endpoint, operations)) return queues;
    if (queues.try_to_create_pair(endpoint, 0)) return queues;
    if (sizes.inline_bytes != 0) continue;
    return errno == EOPNOTSUPP ? transport::kUnsupported : pinning_failure(errno, kCannotCreate);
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
  attributes.qp_type = type_of(service_);
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD;
  attributes.pd = domain_.get();
  if (builder_operations != 0) {
    attributes.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.send_ops_flags = builder_operations;
  }
  errno = 0;  // A provider need not set it, and the last try's EOPNOTSUPP would mislead.
  pair_.reset(ibv_create_qp_ex(domain_->context, &attributes));
  if (!pair_) return false;

  if (builder_operations != 0) builder_ = ibv_qp_to_qp_ex(pair_.get());
  // The depths may have been rounded up too, but the completion queue has no room for that.
  sizes_.inline_bytes = attributes.cap.max_inline_data;
  return true;
}

[[gnu::flatten]] Status Queues::post(const Batch& batch) {
  if (builder_ != nullptr) return status_of(post_in_place(*builder_, batch));
  if (service_ == Service::kDatagram) return transport::kUnsupported;
  return status_of(post_as_chain(*pair_, batch));
}

Status Queues::post(const transport::ReliableBatch& batch) {
  bool is_supported = sizes_.fetch_depth != 0;
  batch.for_each([&]<typename Verb>(const Verb& /*verb*/, const transport::Payload& /*payload*/) {
    if (transport::kIsAtomic<Verb> && !has_atomics_) is_supported = false;
  });
  if (!is_supported) return transport::kUnsupported;
  return status_of(builder_ != nullptr ? post_in_place(*builder_, batch)
                                       : post_as_chain(*pair_, batch));
}

Status Queues::post(const transport::Datagrams& batch) {
  if (service_ != Service::kDatagram) return transport::kUnsupported;
  return status_of(post_as_chain(*pair_, batch));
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
    if (const int error = ibv_post_recv(pair_.get(), requests.data(), &refused)) {
      return post_failure(error);
    }
    receives = receives.subspan(count);
  }
  return {};
}

Result<std::size_t> Queues::poll(std::span<Completion> completions) {
  std::array<ibv_wc, kChunk> raw;
  const auto wanted = static_cast<int>(std::min(completions.size(), kChunk));
  const int found = ibv_poll_cq(completions_.get(), wanted, raw.data());
  if (found < 0) return transport::kDeviceFailed;
  const auto taken = static_cast<std::size_t>(found);
  for (std::size_t i = 0; i < taken; ++i) translate(raw[i], completions[i]);
  if (found < wanted || taken == completions.size()) [[likely]] {
    return taken;
  }
  const Result<std::size_t> more = poll(completions.subspan(taken));
  return more ? taken + *more : taken;
}

Status Queues::arm() {
  const int error = ibv_req_notify_cq(completions_.get(), 0);
  return error == 0 ? Status{} : failure(error, transport::kDeviceFailed);
}

}  // namespace weir::verbs
