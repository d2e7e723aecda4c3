#include "backends/shm/completion_queue.h"

#include <utility>

#include "backends/shm/work_queues.h"

namespace weir::shm {

Result<std::size_t> CompletionQueue::poll(std::span<transport::Completion> completions) {
  const std::scoped_lock lock(mutex_);
  for (WorkQueues* member : members_) member->advance();
  std::size_t count = 0;
  while (count < completions.size() && !completions_.empty()) {
    completions[count++] = completions_.pop();
  }
  return count;
}

Status CompletionQueue::arm() {
  const std::scoped_lock lock(mutex_);
  is_armed_ = true;
  for (WorkQueues* member : members_) member->ask_for_doorbell();
  return {};
}

void CompletionQueue::on_doorbell(std::vector<transport::Event>& events) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_armed_, false)) events.push_back(event());
}

void CompletionQueue::join(WorkQueues& member) {
  members_.push_back(&member);
  if (is_armed_) member.ask_for_doorbell();
}

// No peer can overrun it: each completion is of a request or a receive that this end posted.
void CompletionQueue::add(const transport::Completion& completion) {
  completions_.push(completion);
  if (std::exchange(is_armed_, false)) events_.post(event());
}

}  // namespace weir::shm
