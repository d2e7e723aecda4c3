#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/socket/event_loop.h"
#include "core/transport/runtime.h"

namespace weir::sockets {

// Destroys a device's objects on a loop's task, in the order in which they came. Each takes up to a
// millisecond on hardware, which neither a program's call nor a wake-up should wait for.
class Disposer {
 public:
  Disposer(transport::Runtime& runtime, EventLoop& loop)
      : mutex_(runtime.make_mutex()), timer_(loop, [this](Duration /*lateness*/) {
          flush();
          return std::nullopt;
        }) {}

  void dispose(std::shared_ptr<void> object) {
    if (!object) return;
    const transport::Lock lock(*mutex_);
    objects_.push_back(std::move(object));
    timer_.set(transport::Time::zero());
  }

  // Only the loop's task may call it, or another while the loop is stopped.
  void flush() {
    transport::Lock lock(*mutex_);
    std::vector<std::shared_ptr<void>> objects = std::exchange(objects_, {});
    lock.unlock();
    for (std::shared_ptr<void>& object : objects) object.reset();
  }

 private:
  const std::unique_ptr<transport::Mutex> mutex_;
  std::vector<std::shared_ptr<void>> objects_;
  Timer timer_;
};

}  // namespace weir::sockets
