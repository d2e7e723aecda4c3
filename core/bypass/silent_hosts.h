#pragma once

#include <algorithm>
#include <array>
#include <chrono>

#include "core/transport/runtime.h"
#include "weir/address.h"

namespace weir::bypass {

// The last few hosts that did not answer a dial. Each dial of one holds a queue pair for seconds.
// Only the task that calls the finder uses this.
class SilentHosts {
 public:
  static constexpr transport::Duration kMemory = std::chrono::seconds(60);

  void add(const Address& host, transport::Time now) {
    *std::ranges::min_element(entries_, {}, &Entry::until) = {host.with_port(0), now + kMemory};
  }

  [[nodiscard]] bool contains(const Address& host, transport::Time now) const {
    return std::ranges::any_of(entries_, [&](const Entry& entry) {
      return now < entry.until && entry.host == host.with_port(0);
    });
  }

 private:
  struct Entry {
    Address host;
    transport::Time until = transport::Time::min();
  };

  std::array<Entry, 32> entries_;
};

}  // namespace weir::bypass
