#include "core/posix/finders.h"

#include <sys/random.h>
#include <sys/resource.h>

#include <algorithm>

#include "core/bypass/errors.h"
#include "core/bypass/rdma_finder.h"
#include "core/posix/bypass_file.h"
#include "core/posix/process.h"
#include "core/settings/settings.h"
#include "core/transport/assert.h"

namespace weir::posix {
namespace {

// A call for so few bytes is neither cut short nor interrupted.
void fill_randomly(std::span<std::byte> bytes) {
  const ssize_t count = getrandom(bytes.data(), bytes.size(), 0);
  WEIR_ASSERT(count == static_cast<ssize_t>(bytes.size()));
}

}  // namespace

// The kernel frees only 2,048 of a dead thread's robust mutexes.
std::size_t Finders::most_links() const {
  constexpr std::size_t kMostLinks = 2000;
  constexpr std::size_t kUsualBytes = std::size_t{512} << 10;
  rlimit space{};
  getrlimit(RLIMIT_AS, &space);
  return std::min<std::size_t>({kMostLinks, runtime_.memory_limit() / 8 / kUsualBytes,
                                space.rlim_cur / 8 / (2 * BypassFile::kBytes)});
}

Finders::Found Finders::search_here(const bypass::Terms& terms,
                                    std::shared_ptr<sockets::Watcher> watcher) {
  if (!settings::current().allows_shared_memory) return bypass::kPeerIsElsewhere;
  if (!local_) local_ = host::make_local_finder(runtime_.memory_limit() / 16);
  return local_->search(terms, std::move(watcher));
}

Finders::Found Finders::search_by_rdma(const bypass::Terms& terms,
                                       std::shared_ptr<sockets::Watcher> watcher) {
  if (!rdma_) {
    const Result<std::span<const std::byte>> key = settings::key();
    if (!key) return key.error();
    if (const Status usable = Process::get().may_use_rdma(); !usable) return usable.error();
    transport_ = host::make_rdma();
    rdma_ = std::make_unique<bypass::RdmaFinder>(transport_->get(), runtime_, *key, fill_randomly,
                                                 &silent_hosts_);
  }
  return rdma_->search(terms, std::move(watcher));
}

bool Finders::close_rdma() {
  if (rdma_ && rdma_->is_closing_links()) return false;
  rdma_.reset();
  transport_.reset();
  return true;
}

void Finders::before_fork() {
  if (transport_) transport_->before_fork();
}

void Finders::after_fork_in_parent() {
  if (transport_) transport_->after_fork_in_parent();
}

}  // namespace weir::posix
