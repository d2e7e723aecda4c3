#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "core/socket/event_loop.h"
#include "core/socket/shared_queue.h"
#include "core/transport/runtime.h"

namespace weir::sockets {

// Has the progress task do a kernel's part for connections whose program is not reading. Each tick
// visits those that have had a completion since the last. Once none has, the queues are armed and
// the ticks stop. So traffic costs one wake-up in each period however busy it is, and silence none.
class IntakeTicker {
 public:
  static constexpr Duration kPeriod = std::chrono::milliseconds(10);

  IntakeTicker(transport::Runtime& runtime, EventLoop& loop);

  // From the loop's task: the queue has had an event, so it may no longer be armed.
  void follow(const std::shared_ptr<SharedQueue>& queue);

  // From any task: the next tick visits the member even if it has had no completion.
  void visit(std::weak_ptr<QueueMember> member);

 private:
  void start();
  void tick();
  void list_members();
  void collect();

  transport::Runtime& runtime_;

  const std::unique_ptr<transport::Mutex> mutex_;
  std::vector<std::weak_ptr<QueueMember>> asked_;
  bool is_ticking_ = false;
  transport::Time last_tick_{};

  // The loop's task's own.
  std::vector<std::weak_ptr<SharedQueue>> followed_;
  std::vector<ActiveMember> members_;
  std::size_t visited_ = 0;

  Timer timer_;
};

}  // namespace weir::sockets
