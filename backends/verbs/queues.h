#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "backends/verbs/completion_queue.h"
#include "backends/verbs/device.h"
#include "backends/verbs/handles.h"
#include "core/transport/batch.h"
#include "core/transport/verbs_queue_pair.h"
#include "weir/result.h"

namespace weir::verbs {

enum class PostPath : std::uint8_t {
  kBest,      // ibv_wr_*, which builds each request in place, where that is known to work.
  kPostSend,  // What the other providers get.
};

// The verbs objects of one connection, and the data path over them, as transport::WorkQueues
// describes it. The protection domain is the connection's own, so no other peer's keys fit it.
class Queues {
 public:
  // The queue pair is left in the reset state. The result keeps the device open.
  static Result<Queues> create(Device& device, const CompletionQueue& completions,
                               transport::EndpointId endpoint, transport::QueueSizes wanted,
                               transport::Service service, PostPath path);

  [[nodiscard]] transport::QueueSizes sizes() const { return sizes_; }
  [[nodiscard]] transport::Service service() const { return service_; }
  [[nodiscard]] ibv_pd& domain() const { return *domain_; }
  [[nodiscard]] ibv_qp& pair() const { return *pair_; }

  Status post(const transport::Batch& batch);
  Status post(const transport::ReliableBatch& batch);
  Status post(const transport::Datagrams& batch);
  Status post_receives(std::span<const transport::Receive> receives);

 private:
  Queues() = default;

  Status create_pair(InlineLimits& known, transport::EndpointId endpoint,
                     std::uint64_t builder_operations);
  bool try_to_create_pair(transport::EndpointId endpoint, std::uint32_t inline_bytes,
                          std::uint64_t builder_operations);

  // In the order of creation, and so destroyed in the order that verbs requires.
  std::shared_ptr<ibv_cq> completions_;
  Handle<ibv_pd> domain_;
  Handle<ibv_qp> pair_;
  ibv_qp_ex* builder_ = nullptr;  // pair_ as ibv_wr_* takes it, if that path is used. Never for UD.
  transport::QueueSizes sizes_;
  transport::Service service_{};
  bool has_atomics_ = false;
  bool needs_receive_entry_ = false;
  bool takes_any_chain_ = false;  // Of a Batch, in one call of ibv_post_send.
};

}  // namespace weir::verbs
