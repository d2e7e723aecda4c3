#include "backends/verbs/completion_queue.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "backends/verbs/endpoint.h"
#include "backends/verbs/failures.h"
#include "core/transport/errors.h"

namespace weir::verbs {
namespace {

using transport::Completion;
using transport::CompletionKind;
using transport::CompletionStatus;

// How many completions go through the stack in one call of the provider.
constexpr std::size_t kChunk = 32;

constexpr Error kCannotCreate{
    std::errc::no_buffer_space,
    "the RDMA device has no room for another completion queue; use smaller queues or fewer "
    "connections"};

// erdma gives EIO for every failure here, as the kernel does for a device that is gone.
constexpr Error kNoRoomOrNoDevice{
    std::errc::not_enough_memory,
    "the RDMA device made no completion queue: the locked-memory limit is reached, or the device "
    "is full or has failed; raise 'ulimit -l', and see the kernel's log"};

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
  const bool succeeded = raw.status == IBV_WC_SUCCESS;  // If not, most fields are garbage.
  const bool is_receive = succeeded && (raw.opcode & IBV_WC_RECV) != 0;
  const bool has_immediate = is_receive && raw.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
  completion.id = raw.wr_id;
  completion.queue_pair = raw.qp_num;
  completion.length = is_receive ? raw.byte_len : 0;
  completion.immediate = has_immediate ? ntohl(raw.imm_data) : 0;
  completion.status = succeeded ? CompletionStatus::kSuccess : translate_failure(raw.status);
  completion.kind = has_immediate ? CompletionKind::kReceivedWriteWithImm
                    : is_receive  ? CompletionKind::kReceivedSend
                                  : CompletionKind::kRequest;
}

}  // namespace

Result<std::unique_ptr<transport::CompletionQueue>> CompletionQueue::create(
    std::shared_ptr<Device> device, std::uint32_t capacity) {
  const transport::EndpointId id = new_endpoint_id();
  if (const Status status = device->add_user(id, id); !status) return status.error();
  ibv_cq* const made = ibv_create_cq(&device->context(), static_cast<int>(std::max(capacity, 1U)),
                                     Device::tag(id), &device->completion_channel(), 0);
  if (made == nullptr) {
    const Error error = errno == EIO ? kNoRoomOrNoDevice : pinning_failure(errno, kCannotCreate);
    device->remove_user(id);
    return error;
  }
  Device& owner = *device;
  std::shared_ptr<ibv_cq> queue(made, [kept = std::move(device)](ibv_cq* own) { Destroy{}(own); });
  return {std::make_unique<CompletionQueue>(id, owner, std::move(queue))};
}

CompletionQueue::CompletionQueue(transport::EndpointId id, Device& device,
                                 std::shared_ptr<ibv_cq> queue)
    : id_(id), device_(device), queue_(std::move(queue)) {}

Result<std::size_t> CompletionQueue::poll(std::span<Completion> completions) {
  std::array<ibv_wc, kChunk> raw;
  const auto wanted = static_cast<int>(std::min(completions.size(), kChunk));
  const int found = ibv_poll_cq(queue_.get(), wanted, raw.data());
  if (found < 0) return transport::kDeviceFailed;
  const auto taken = static_cast<std::size_t>(found);
  for (std::size_t i = 0; i < taken; ++i) translate(raw[i], completions[i]);
  if (found < wanted || taken == completions.size()) [[likely]] {
    return taken;
  }
  const Result<std::size_t> more = poll(completions.subspan(taken));
  return more ? taken + *more : taken;
}

Status CompletionQueue::arm() {
  const int error = ibv_req_notify_cq(queue_.get(), 0);
  return error == 0 ? Status{} : failure(error, transport::kDeviceFailed);
}

}  // namespace weir::verbs
