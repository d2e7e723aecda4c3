#include "core/bypass/rdma_finder.h"

namespace weir::bypass {

// Unfinished: every search fails.
class RdmaFinder::Manager {};

RdmaFinder::RdmaFinder(transport::Transport& /*transport*/, transport::Runtime& /*runtime*/,
                       std::span<const std::byte> /*key*/, Random /*random*/,
                       SilentHosts* silent_hosts)
    : silent_hosts_(silent_hosts != nullptr ? *silent_hosts : own_silent_hosts_) {}

RdmaFinder::~RdmaFinder() = default;

Result<std::unique_ptr<Search>> RdmaFinder::search(const Terms& /*terms*/,
                                                   std::shared_ptr<sockets::Watcher> /*watcher*/) {
  return Error{std::errc::operation_not_supported, "the RDMA bypass is not written yet"};
}

bool RdmaFinder::is_closing_links() const { return false; }

}  // namespace weir::bypass
