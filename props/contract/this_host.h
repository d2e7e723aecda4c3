#pragma once

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>

#include "backends/linux/runtime.h"
#include "backends/verbs/transport.h"
#include "props/contract/testbed.h"

namespace weir::contract {

using Addresses = std::array<Address, 2>;  // By Side.

// Lets the locked-memory limit bind root too. It must come first, because the kernel refuses RDMA
// descriptors that were opened with other credentials.
inline void obey_locked_memory_limit() {
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  setrlimit(RLIMIT_MEMLOCK, &unlimited);  // If this user may.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{};
  syscall(SYS_capget, &header, capabilities.data());
  capabilities[CAP_TO_INDEX(CAP_IPC_LOCK)].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
  syscall(SYS_capset, &header, capabilities.data());
}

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

}  // namespace weir::contract
