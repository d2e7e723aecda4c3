#pragma once

#include <cstddef>
#include <memory>

#include "core/bypass/finder.h"
#include "core/bypass/silent_hosts.h"
#include "core/posix/host.h"

namespace weir::posix {

// A process's two ways to find a peer. Each is made when it is first needed.
class Finders {
 public:
  using Found = Result<std::unique_ptr<bypass::Search>>;

  explicit Finders(transport::Runtime& runtime) : runtime_(runtime) {}

  // So that bypasses take at most an eighth of the process's memory or address space.
  [[nodiscard]] std::size_t most_links() const;

  // The first fails with kPeerIsElsewhere if the second should be tried.
  Found search_here(const bypass::Terms& terms, std::shared_ptr<sockets::Watcher> watcher);
  Found search_by_rdma(const bypass::Terms& terms, std::shared_ptr<sockets::Watcher> watcher);

  // Once no search or link uses it. False while links are still taking leave.
  bool close_rdma();

  void before_fork();
  void after_fork_in_parent();

 private:
  transport::Runtime& runtime_;
  std::unique_ptr<bypass::Finder> local_;
  bypass::SilentHosts silent_hosts_;
  std::unique_ptr<HostTransport> transport_;
  std::unique_ptr<bypass::Finder> rdma_;
};

}  // namespace weir::posix
