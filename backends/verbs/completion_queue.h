#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "backends/verbs/device.h"
#include "core/transport/completion_queue.h"

namespace weir::verbs {

class CompletionQueue final : public transport::CompletionQueue {
 public:
  static Result<std::unique_ptr<transport::CompletionQueue>> create(std::shared_ptr<Device> device,
                                                                    std::uint32_t capacity);

  CompletionQueue(transport::EndpointId id, Device& device, std::shared_ptr<ibv_cq> queue);
  CompletionQueue(const CompletionQueue&) = delete;
  CompletionQueue& operator=(const CompletionQueue&) = delete;
  ~CompletionQueue() override { device_.remove_user(id_); }

  [[nodiscard]] transport::EndpointId id() const override { return id_; }
  Result<std::size_t> poll(std::span<transport::Completion> completions) override;
  Status arm() override;

  // It keeps the device open. A queue pair shares it, as one that is parked outlives this object.
  [[nodiscard]] const std::shared_ptr<ibv_cq>& queue() const { return queue_; }

 private:
  const transport::EndpointId id_;
  Device& device_;
  const std::shared_ptr<ibv_cq> queue_;
};

}  // namespace weir::verbs
