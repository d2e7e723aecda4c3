#pragma once

#include <memory>

#include "core/socket/endpoint.h"
#include "core/transport/runtime.h"

namespace weir::sockets {

// One task's wait for any of several endpoints. Its mutex is taken last of all.
class Sleeper final : public Watcher {
 public:
  explicit Sleeper(transport::Runtime& runtime)
      : mutex_(runtime.make_mutex()), woken_(runtime.make_condition()) {}

  void wake() override {
    const Lock lock(*mutex_);
    was_woken_ = true;
    woken_->notify_all();
  }

  // Returns at once if wake() was called since the last time.
  transport::Wake sleep(transport::Time deadline, const char* reason) {
    const Lock lock(*mutex_);
    const transport::Wake wake =
        was_woken_ ? transport::Wake::kNotified : woken_->wait(*mutex_, deadline, reason);
    was_woken_ = false;
    return wake;
  }

 private:
  std::unique_ptr<transport::Mutex> mutex_;
  std::unique_ptr<transport::Condition> woken_;
  bool was_woken_ = false;
};

}  // namespace weir::sockets
