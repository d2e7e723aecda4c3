#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/verbs/device.h"
#include "backends/verbs/handles.h"
#include "core/transport/batch.h"
#include "core/transport/queue_pair.h"
#include "weir/result.h"

namespace weir::verbs {

enum class PostPath : std::uint8_t {
  kBest,      // ibv_wr_*, which builds each request in place, if the provider has it.
  kPostSend,  // What the other providers get. Tests force it.
};

// The verbs objects of one connection, and the data path over them, as transport::WorkQueues
// describes it. The protection domain is the connection's own, so no other peer's keys fit it.
class Queues {
 public:
  // The queue pair is left in the reset state. `device` must outlive the result.
  static Result<Queues> create(const Device& device, transport::EndpointId endpoint,
                               transport::QueueSizes wanted, transport::Service service,
                               PostPath path);

  [[nodiscard]] transport::QueueSizes sizes() const { return sizes_; }
  [[nodiscard]] transport::Service service() const { return service_; }
  [[nodiscard]] ibv_pd& domain() const { return *domain_; }
  [[nodiscard]] ibv_qp& pair() const { return *pair_; }

  Status post(const transport::Batch& batch);
  Status post(const transport::ReliableBatch& batch);
  Status post(const transport::Datagrams& batch);
  Status post_receives(std::span<const transport::Receive> receives);
  Result<std::size_t> poll(std::span<transport::Completion> completions);
  Status arm();

 private:
  Queues() = default;

  bool try_to_create_pair(transport::EndpointId endpoint, std::uint64_t builder_operations);

  // In the order of creation, and so destroyed in the order that verbs requires.
  Handle<ibv_pd> domain_;
  Handle<ibv_cq> completions_;
  Handle<ibv_qp> pair_;
  ibv_qp_ex* builder_ = nullptr;  // pair_ as ibv_wr_* takes it, if that path is used. Never for UD.
  transport::QueueSizes sizes_;
  transport::Service service_{};
  bool has_atomics_ = false;
};

}  // namespace weir::verbs
