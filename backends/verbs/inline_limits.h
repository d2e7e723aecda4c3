#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <mutex>

#include "core/transport/verbs_queue_pair.h"

namespace weir::verbs {

// The inline limits that a device's refusals have shown, so that no later queue pair repeats the
// search. No query gives them, and on mlx5 they depend on the kind of queue.
class InlineLimits {
 public:
  struct Kind {
    transport::Service service;
    std::uint32_t send_depth;
    bool has_fetches;

    auto operator<=>(const Kind&) const = default;
  };

  [[nodiscard]] std::uint32_t of(Kind kind) {
    const std::scoped_lock lock(mutex_);
    const auto found = limits_.find(kind);
    return found == limits_.end() ? UINT32_MAX : found->second;
  }

  void remember(Kind kind, std::uint32_t bytes) {
    const std::scoped_lock lock(mutex_);
    limits_[kind] = bytes;
  }

 private:
  std::mutex mutex_;
  std::map<Kind, std::uint32_t> limits_;
};

}  // namespace weir::verbs
