#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "core/transport/runtime.h"

namespace weir::verbs {

// Linux's threads, futexes and monotonic clock.
class PosixRuntime final : public transport::Runtime {
 public:
  transport::Time now() override;
  std::unique_ptr<transport::Mutex> make_mutex() override;
  std::unique_ptr<transport::Condition> make_condition() override;
  std::unique_ptr<transport::Task> spawn(const char* name, std::function<void()> body) override;
  void pause() override;
  [[nodiscard]] bool charges() const override { return false; }
  void charge(std::size_t /*copied_bytes*/) override {}
};

}  // namespace weir::verbs
