#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "core/bypass/finder.h"
#include "core/bypass/silent_hosts.h"
#include "core/transport/runtime.h"
#include "core/transport/transport.h"

namespace weir::bypass {

// Fills its argument with bytes that nobody can predict. The finder's own task calls it.
using Random = std::function<void(std::span<std::byte>)>;

// Finds peers by RDMA, and trusts those that hold the key. It starts two tasks at its first search:
// one for the connection manager and all other slow calls, and one for completion events. Nobody
// else may read the transport's events while it lives.
class RdmaFinder final : public Finder {
 public:
  // It keeps no reference to `key`. `silent_hosts` may outlive it, and serve the next finder.
  RdmaFinder(transport::Transport& transport, transport::Runtime& runtime,
             std::span<const std::byte> key, Random random, SilentHosts* silent_hosts = nullptr);
  RdmaFinder(const RdmaFinder&) = delete;
  RdmaFinder& operator=(const RdmaFinder&) = delete;
  ~RdmaFinder() override;

  Result<std::unique_ptr<Search>> search(const Terms& terms,
                                         std::shared_ptr<sockets::Watcher> watcher) override;
  [[nodiscard]] bool is_closing_links() const override;

 private:
  class Manager;

  SilentHosts own_silent_hosts_;
  SilentHosts& silent_hosts_;
  const std::unique_ptr<Manager> manager_;
};

}  // namespace weir::bypass
