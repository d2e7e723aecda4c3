#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/transport/queue_pair.h"
#include "props/checkers/end_watcher.h"
#include "props/checkers/findings.h"

namespace weir::props {

// Hears all that one completion queue is asked and answers, and tells each of the ends that share
// it what concerns it. The queue must have room for them all, and no completion may fit two of
// them.
class CompletionQueueWatcher {
 public:
  CompletionQueueWatcher(Findings& findings, std::string name, std::uint32_t capacity)
      : judge_(findings, std::move(name)), capacity_(capacity) {}

  void joined(EndWatcher& end, std::uint32_t number, transport::QueueSizes granted);
  void left(const EndWatcher& end);  // Its queue pair is destroyed.
  void destroyed();

  void polling();
  void polled(std::span<const transport::Completion> completions, bool found_no_more);
  void arming();
  void event_taken();

  [[nodiscard]] Judge& judge() { return judge_; }

 private:
  struct Member {
    EndWatcher* end;
    std::uint32_t number;
    std::uint64_t depth;
  };

  void deliver(const transport::Completion& completion);

  Judge judge_;
  std::uint32_t capacity_;
  std::vector<Member> members_;

  // The numbers of destroyed queue pairs whose completions may still be in the queue, oldest first.
  std::vector<std::uint32_t> departed_;
  std::size_t departed_before_poll_ = 0;
  bool is_armed_ = false;
};

}  // namespace weir::props
