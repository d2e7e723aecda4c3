#pragma once

#include <mutex>
#include <vector>

#include "backends/shm/event_source.h"
#include "backends/shm/fifo.h"
#include "core/transport/completion_queue.h"

namespace weir::shm {

class WorkQueues;

// A poll has each of its queue pairs do what an adapter would have done meanwhile. Its lock guards
// them too.
class CompletionQueue final : public transport::CompletionQueue {
 public:
  CompletionQueue(transport::EndpointId id, std::uint32_t capacity, EventSource& events)
      : id_(id), events_(events), completions_(capacity) {}

  [[nodiscard]] transport::EndpointId id() const override { return id_; }
  Result<std::size_t> poll(std::span<transport::Completion> completions) override;
  Status arm() override;

  // Appends the event that was armed for, if there is one.
  void on_doorbell(std::vector<transport::Event>& events);

  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // These need the lock.
  void join(WorkQueues& member);
  void leave(WorkQueues& member) { std::erase(members_, &member); }
  void add(const transport::Completion& completion);

 private:
  [[nodiscard]] transport::Event event() const { return {transport::EventKind::kCompletion, id_}; }

  const transport::EndpointId id_;
  EventSource& events_;

  std::mutex mutex_;
  std::vector<WorkQueues*> members_;
  Fifo<transport::Completion> completions_;
  bool is_armed_ = false;
};

}  // namespace weir::shm
