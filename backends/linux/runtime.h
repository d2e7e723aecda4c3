#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <set>

#include "core/transport/runtime.h"

namespace weir::os {

// Linux's threads, futexes and monotonic clock.
class Runtime final : public transport::Runtime {
 public:
  // For a library inside a program that counts on having the low descriptor numbers. It gets each
  // descriptor that is opened and kept, and returns the number that it moved it to.
  using Place = int (*)(int descriptor);

  Runtime() = default;
  explicit Runtime(Place place) : place_(place) {}

  transport::Time now() override;
  std::unique_ptr<transport::Mutex> make_mutex() override;
  std::unique_ptr<transport::Condition> make_condition() override;
  Result<std::unique_ptr<transport::Selector>> make_selector() override;  // Destroy it first.
  std::unique_ptr<transport::Memory> allocate(std::size_t bytes) override;
  [[nodiscard]] std::size_t memory_limit() override;
  std::unique_ptr<transport::Task> spawn(const char* name, std::function<void()> body) override;
  void pause() override;
  void yield() override;
  [[nodiscard]] int processor() override;
  [[nodiscard]] bool charges() const override { return false; }
  void charge(std::size_t /*copied_bytes*/) override {}

  // Closes the child's copies of the selectors' descriptors. It must never use or destroy this
  // object, or a selector, afterwards.
  void after_fork_in_child();

 private:
  class Selector;

  Place place_ = nullptr;
  std::mutex mutex_;
  std::set<int> wake_descriptors_;
};

// How long a caller on this host should poll before it sleeps. A slow host, such as an emulated
// one, gets longer. Otherwise one end of a ping-pong falls asleep, its late reply puts the other to
// sleep, and they never recover.
transport::Duration suitable_spin();

}  // namespace weir::os
