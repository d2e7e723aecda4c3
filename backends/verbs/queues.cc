#include "backends/verbs/queues.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "backends/verbs/failures.h"
#include "backends/verbs/posting.h"
#include "core/transport/assert.h"
#include "core/transport/errors.h"

namespace weir::verbs {
namespace {

using transport::Batch;
using transport::Service;

// How many receives go through the stack in one call of the provider.
constexpr std::size_t kChunk = 32;

constexpr Error kCannotCreate{
    std::errc::no_buffer_space,
    "the RDMA device has no room for another queue pair; use smaller queues or fewer connections"};

constexpr Error kConnectionEnded{
    std::errc::connection_reset,
    "the RDMA connection has ended, so bytes may be lost; check the link and the peer"};

// Batch has checked every argument, so what is invalid is the queue pair's state. Some refuse a
// post in the error state, where others flush it: cxgb4 with -EINVAL, and erdma with -EIO.
[[gnu::cold]] Error post_failure(int result) {
  const int number = std::abs(result);
  if (number == EINVAL || result == -EIO) return kConnectionEnded;
  return failure(number, transport::kDeviceFailed);
}

Status status_of(int posted) { return posted == 0 ? Status{} : post_failure(posted); }

ibv_qp_type type_of(Service service) {
  if (service == Service::kReliable) return IBV_QPT_RC;
  return service == Service::kUnreliable ? IBV_QPT_UC : IBV_QPT_UD;
}

// The entry is the one that MANA's later providers add by themselves.
[[gnu::cold]] void give_each_an_entry(std::span<ibv_recv_wr> requests) {
  for (ibv_recv_wr& request : requests) {
    if (std::exchange(request.num_sge, 1) == 0)
      *request.sg_list = {.addr = 1, .length = 0, .lkey = 0};
  }
}

// Only what will be posted is named, since mlx5 sizes every slot for the largest verb.
std::uint64_t operations_for(transport::QueueSizes sizes, const transport::DeviceLimits& limits) {
  std::uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE;
  if (!limits.is_iwarp) operations |= IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  if (sizes.fetch_depth != 0) operations |= IBV_QP_EX_WITH_RDMA_READ;
  if (sizes.fetch_depth != 0 && limits.has_atomics) {
    operations |= IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
  }
  return operations;
}

}  // namespace

Result<Queues> Queues::create(Device& device, const CompletionQueue& completions,
                              transport::EndpointId endpoint, transport::QueueSizes wanted,
                              Service service, PostPath path) {
  WEIR_ASSERT(completions.queue()->context == &device.context());
  const transport::DeviceLimits limits = device.limits();
  const Driver& driver = device.driver();
  const bool is_reliable = service == Service::kReliable;
  if (limits.is_iwarp && !is_reliable) return transport::kUnsupported;

  Queues queues;
  queues.completions_ = completions.queue();
  queues.service_ = service;
  queues.has_atomics_ = limits.has_atomics;
  queues.needs_receive_entry_ = driver.needs_receive_entry;
  queues.takes_any_chain_ = driver.chains_empty_requests && service != Service::kDatagram;
  transport::QueueSizes& sizes = queues.sizes_;
  sizes = {.send_depth = std::clamp(wanted.send_depth, 1U, limits.max_queue_depth),
           .receive_depth = std::clamp(wanted.receive_depth, 1U, limits.max_queue_depth),
           .inline_bytes =
               std::min({wanted.inline_bytes, Batch::kMaxInlineBytes, driver.max_inline_bytes}),
           .fetch_depth = is_reliable ? std::min(wanted.fetch_depth, limits.max_fetch_depth) : 0};

  queues.domain_.reset(ibv_alloc_pd(&device.context()));
  if (!queues.domain_) return failure(errno, kCannotCreate);

  const bool builds_in_place =
      path == PostPath::kBest && driver.builds_in_place && service != Service::kDatagram;
  const Status status = queues.create_pair(device.inline_limits(), endpoint,
                                           builds_in_place ? operations_for(sizes, limits) : 0);
  if (!status) return status.error();
  sizes.inline_bytes = std::min(sizes.inline_bytes, driver.max_inline_bytes);
  return queues;
}

// Providers differ in the errno for too much inline data, and in the one for having no ibv_wr_*. So
// only trying tells.
Status Queues::create_pair(InlineLimits& known, transport::EndpointId endpoint,
                           std::uint64_t builder_operations) {
  const InlineLimits::Kind kind{service_, sizes_.send_depth, sizes_.fetch_depth != 0};
  std::uint32_t refused = std::min(sizes_.inline_bytes, known.of(kind));
  bool lacked_memory = false;
  const auto fits = [&](std::uint32_t bytes) {
    if (builder_operations != 0 && try_to_create_pair(endpoint, bytes, builder_operations)) {
      return true;
    }
    if (try_to_create_pair(endpoint, bytes, 0)) return true;
    lacked_memory |= errno == ENOMEM;
    return false;
  };
  const auto refusal = [] {
    return errno == EOPNOTSUPP ? transport::kUnsupported : pinning_failure(errno, kCannotCreate);
  };

  if (fits(refused)) return {};
  if (refused == 0 || !fits(0)) return refusal();
  std::uint32_t granted = 0;
  while (granted + 1 < refused) {
    const std::uint32_t middle = std::midpoint(granted, refused);
    (fits(middle) ? granted : refused) = middle;
  }
  if (!pair_ && !fits(granted)) return refusal();
  if (!lacked_memory) known.remember(kind, granted);  // Memory may come back.
  return {};
}

bool Queues::try_to_create_pair(transport::EndpointId endpoint, std::uint32_t inline_bytes,
                                std::uint64_t builder_operations) {
  pair_.reset();
  ibv_qp_init_attr_ex attributes{};
  attributes.qp_context = Device::tag(endpoint);
  attributes.send_cq = attributes.recv_cq = completions_.get();
  attributes.cap = {.max_send_wr = sizes_.send_depth,
                    .max_recv_wr = sizes_.receive_depth,
                    .max_send_sge = 1,
                    .max_recv_sge = 1,
                    .max_inline_data = inline_bytes};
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

  builder_ = builder_operations != 0 ? ibv_qp_to_qp_ex(pair_.get()) : nullptr;
  // The depths may have been rounded up too, but the completion queue has no room for that.
  sizes_.inline_bytes = attributes.cap.max_inline_data;
  return true;
}

[[gnu::flatten]] Status Queues::post(const Batch& batch) {
  if (builder_ != nullptr) return status_of(post_in_place(*builder_, batch));
  if (takes_any_chain_) return status_of(post_as_chain(*pair_, batch, post_whole));
  if (service_ == Service::kDatagram) return transport::kUnsupported;
  return status_of(post_as_chain(*pair_, batch, post_in_parts));
}

Status Queues::post(const transport::ReliableBatch& batch) {
  bool is_supported = sizes_.fetch_depth != 0;
  batch.for_each([&]<typename Verb>(const Verb& /*verb*/, const transport::Payload& /*payload*/) {
    if (transport::kIsAtomic<Verb> && !has_atomics_) is_supported = false;
  });
  if (!is_supported) return transport::kUnsupported;
  if (builder_ != nullptr) return status_of(post_in_place(*builder_, batch));
  return status_of(post_as_chain(*pair_, batch, takes_any_chain_ ? post_whole : post_in_parts));
}

Status Queues::post(const transport::Datagrams& batch) {
  if (service_ != Service::kDatagram) return transport::kUnsupported;
  return status_of(post_as_chain(*pair_, batch, post_in_parts));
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
    if (needs_receive_entry_) [[unlikely]] {
      give_each_an_entry(std::span(requests).first(count));
    }
    ibv_recv_wr* refused = nullptr;
    if (const int error = ibv_post_recv(pair_.get(), requests.data(), &refused)) {
      return post_failure(error);
    }
    receives = receives.subspan(count);
  }
  return {};
}

}  // namespace weir::verbs
