#pragma once

#include <sys/resource.h>

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "backends/linux/runtime.h"
#include "backends/verbs/transport.h"
#include "props/contract/testbed.h"

namespace weir::contract {

using Addresses = std::array<Address, 2>;  // By Side.

// The verbs backend on whichever libibverbs is linked, with both sides in this process.
class ThisHost : public Testbed {
 public:
  ThisHost(verbs::PostPath path, const Addresses& addresses)
      : client_(path), server_(path), addresses_(addresses) {
    getrlimit(RLIMIT_MEMLOCK, &usual_limit_);
  }
  ~ThisHost() override { setrlimit(RLIMIT_MEMLOCK, &usual_limit_); }

  transport::Transport& transport(Side side) override {
    return side == Side::kClient ? client_ : server_;
  }
  transport::Runtime& runtime(Side /*side*/) override { return runtime_; }
  Address address(Side side) const override { return addresses_[static_cast<std::size_t>(side)]; }
  void limit_locked_memory(Side /*side*/, std::size_t bytes) override {
    const rlimit lower{bytes, usual_limit_.rlim_max};
    setrlimit(RLIMIT_MEMLOCK, &lower);
  }

 private:
  os::Runtime runtime_;
  verbs::Transport client_;
  verbs::Transport server_;
  Addresses addresses_;
  rlimit usual_limit_{};
};

// `addresses` is read as each test starts.
template <typename Host>
std::vector<Backend> through_both_post_paths(const Addresses& addresses) {
  const auto through = [&addresses](verbs::PostPath path) {
    return [&addresses, path] { return std::make_unique<Host>(path, addresses); };
  };
  return {{"best_path", through(verbs::PostPath::kBest)},
          {"post_send", through(verbs::PostPath::kPostSend)}};
}

}  // namespace weir::contract
