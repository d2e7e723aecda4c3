#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "core/transport/runtime.h"
#include "weir/address.h"

namespace weir::posix {

// The servers that lately had to be reached by TCP, so that not every connection pays for a try.
class Fallbacks {
 public:
  static constexpr transport::Duration kMemory = std::chrono::seconds(10);
  static constexpr std::size_t kMostServers = 4096;

  // `reason` must be a literal.
  void remember(const Address& server, const char* reason, transport::Time now) {
    const std::scoped_lock lock(mutex_);
    if (servers_.size() >= kMostServers) servers_.clear();
    servers_[key(server)] = {reason, now + kMemory};
  }

  // The reason, or null if RDMA is worth trying.
  const char* recall(const Address& server, transport::Time now) {
    const std::scoped_lock lock(mutex_);
    const auto found = servers_.find(key(server));
    return found != servers_.end() && now < found->second.until ? found->second.reason : nullptr;
  }

 private:
  struct Memory {
    const char* reason;
    transport::Time until;
  };

  static std::string key(const Address& server) {
    return {reinterpret_cast<const char*>(server.as_sockaddr()), server.sockaddr_length()};
  }

  std::mutex mutex_;
  std::map<std::string, Memory> servers_;
};

}  // namespace weir::posix
