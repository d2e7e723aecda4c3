#include "props/checkers/completion_queue_watcher.h"

#include <algorithm>

namespace weir::props {

void CompletionQueueWatcher::joined(EndWatcher& end, std::uint32_t number,
                                    transport::QueueSizes granted) {
  members_.push_back({&end, number, std::uint64_t{granted.send_depth} + granted.receive_depth});
  std::uint64_t depth = 0;
  for (const Member& member : members_) depth += member.depth;
  judge_.require(depth <= capacity_, Invariant::kCompletionQueueRoom,
                 "its {} queue pairs can have {} completions, and it holds {}", members_.size(),
                 depth, capacity_);
  judge_.reach_if(members_.size() > 1, Rare::kSharedQueue);
  if (!is_armed_) return;
  end.wake().armed();
  end.wake().polled_until_empty();  // None of its completions is older than the arming.
}

void CompletionQueueWatcher::left(const EndWatcher& end) {
  const auto member = std::ranges::find(members_, &end, &Member::end);
  departed_.push_back(member->number);
  members_.erase(member);
}

void CompletionQueueWatcher::destroyed() {
  judge_.require(members_.empty(), Invariant::kTransportContract,
                 "it was destroyed before {} of its queue pairs", members_.size());
}

void CompletionQueueWatcher::polling() { departed_before_poll_ = departed_.size(); }

void CompletionQueueWatcher::polled(std::span<const transport::Completion> completions,
                                    bool found_no_more) {
  for (const transport::Completion& completion : completions) deliver(completion);
  if (!found_no_more) return;
  departed_.erase(departed_.begin(),
                  departed_.begin() + static_cast<std::ptrdiff_t>(departed_before_poll_));
  for (const Member& member : members_) member.end->wake().polled_until_empty();
}

void CompletionQueueWatcher::deliver(const transport::Completion& completion) {
  const std::uint32_t number = completion.queue_pair;
  const auto member = std::ranges::find(members_, number, &Member::number);
  const bool is_live = member != members_.end() && member->end->has_posted();
  const bool may_be_stale = std::ranges::find(departed_, number) != departed_.end();
  judge_.require(is_live || may_be_stale, Invariant::kTransportContract,
                 "it gave a completion of queue pair {}, which has posted nothing", number);
  judge_.require(!is_live || !may_be_stale, Invariant::kRightConnection,
                 "a completion may be of queue pair {} or of the last that had its number, since "
                 "the queue was not emptied between them",
                 number);
  if (is_live) member->end->polled(completion);
}

void CompletionQueueWatcher::arming() {
  judge_.tell("is armed");
  is_armed_ = true;
  for (const Member& member : members_) member.end->wake().armed();
}

void CompletionQueueWatcher::event_taken() {
  judge_.tell("gives its event");
  is_armed_ = false;
  for (const Member& member : members_) member.end->completion_event_taken();
}

}  // namespace weir::props
