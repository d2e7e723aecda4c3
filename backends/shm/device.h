#pragma once

#include <atomic>
#include <memory>

#include "backends/shm/completion_queue.h"
#include "backends/shm/control_page.h"
#include "backends/shm/descriptors.h"
#include "backends/shm/event_source.h"
#include "core/transport/device.h"

namespace weir::shm {

// What a transport's endpoints share.
class Device final : public transport::Device {
 public:
  // A poll visits each member of a completion queue, so sharing one would gain nothing.
  [[nodiscard]] transport::DeviceLimits limits() const override {
    return {.max_queue_depth = ControlPage::kMostReceives,
            .max_completions = 8 * ControlPage::kMostReceives,
            .shares_completion_queues = false};
  }

  Result<std::unique_ptr<transport::CompletionQueue>> create_completion_queue(
      std::uint32_t capacity) override {
    return {std::make_unique<CompletionQueue>(next_id(), capacity, completion_events)};
  }

  transport::EndpointId next_id() { return ++last_id_; }

  // The sources' locks are taken in this order, then a completion queue's, and last the first's.
  Descriptors descriptors;
  EventSource connection_events;
  EventSource completion_events;

 private:
  std::atomic<transport::EndpointId> last_id_ = 0;
};

}  // namespace weir::shm
