#pragma once

#include <cstdint>
#include <memory>

#include "core/socket/endpoint.h"
#include "core/transport/runtime.h"

namespace weir::props {

// A watcher that tasks sleep on. Take the count, look for news, and then wait with that count.
class Alarm final : public sockets::Watcher {
 public:
  explicit Alarm(transport::Runtime& runtime)
      : mutex_(runtime.make_mutex()), condition_(runtime.make_condition()) {}

  void wake() override {
    const transport::Lock lock(*mutex_);
    ++count_;
    condition_->notify_all();
  }

  [[nodiscard]] std::uint64_t count() const {
    const transport::Lock lock(*mutex_);
    return count_;
  }

  // Returns false at the deadline.
  bool wait(std::uint64_t count, transport::Time deadline) {
    const transport::Lock lock(*mutex_);
    while (count_ == count) {
      if (condition_->wait(*mutex_, deadline, "for news") != transport::Wake::kNotified) break;
    }
    return count_ != count;
  }

 private:
  const std::unique_ptr<transport::Mutex> mutex_;
  const std::unique_ptr<transport::Condition> condition_;
  std::uint64_t count_ = 0;
};

}  // namespace weir::props
