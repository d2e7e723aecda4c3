#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "core/transport/runtime.h"

namespace weir::os {

// Linux's threads, futexes and monotonic clock.
class Runtime final : public transport::Runtime {
 public:
  transport::Time now() override;
  std::unique_ptr<transport::Mutex> make_mutex() override;
  std::unique_ptr<transport::Condition> make_condition() override;
  std::unique_ptr<transport::Task> spawn(const char* name, std::function<void()> body) override;
  void pause() override;
  [[nodiscard]] bool charges() const override { return false; }
  void charge(std::size_t /*copied_bytes*/) override {}
};

// How long a caller on this host should poll before it sleeps. A slow host, such as an emulated
// one, gets longer. Otherwise one end of a ping-pong falls asleep, its late reply puts the other to
// sleep, and they never recover.
transport::Duration suitable_spin();

}  // namespace weir::os
