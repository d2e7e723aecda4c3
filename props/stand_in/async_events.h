#pragma once

#include <infiniband/verbs.h>
#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <mutex>

namespace weir::stand_in {

// A context's asynchronous events. Its descriptor counts them.
class AsyncEvents {
 public:
  // `queue` is null for an event of the whole device.
  void raise(int descriptor, ibv_event_type type, ibv_cq* queue) {
    const std::scoped_lock lock(mutex_);
    events_.push_back({.element = {.cq = queue}, .event_type = type});
    eventfd_write(descriptor, 1);
  }

  // Waits as the descriptor's flags say. A count may be left over from a queue that is gone.
  bool take(int descriptor, ibv_async_event& event) {
    for (eventfd_t one = 0; eventfd_read(descriptor, &one) == 0;) {
      const std::scoped_lock lock(mutex_);
      if (events_.empty()) continue;
      event = events_.front();
      events_.pop_front();
      if (event.element.cq != nullptr) ++unacknowledged_;
      return true;
    }
    return false;
  }

  // For an event that names a queue.
  void acknowledge() {
    const std::scoped_lock lock(mutex_);
    --unacknowledged_;
    acknowledged_.notify_all();
  }

  void withdraw(const ibv_cq* queue) {
    std::unique_lock lock(mutex_);
    std::erase_if(events_, [&](const ibv_async_event& event) { return event.element.cq == queue; });
    acknowledged_.wait(lock, [&] { return unacknowledged_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable acknowledged_;
  std::deque<ibv_async_event> events_;
  unsigned unacknowledged_ = 0;
};

}  // namespace weir::stand_in
