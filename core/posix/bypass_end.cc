#include "core/posix/bypass_end.h"

#include <vector>

#include "core/posix/process.h"
#include "core/posix/waiting.h"

namespace weir::posix {

BypassEnd::BypassEnd(const File& socket, std::unique_ptr<BypassFile> file,
                     std::unique_ptr<bypass::Link> link)
    : file_(std::move(file)),
      tcp_(socket, file_->tcp()),
      link_(std::move(link)),
      is_guest_(!link_),
      is_shared_(is_guest_) {
  make_bypass();
}

void BypassEnd::make_bypass() {
  bypass_.emplace(file_->state(), tcp_, *file_, link_.get(), Process::get().runtime(),
                  bypass::Tuning{.stall = 4 * spin_time()});
}

// The kernel does not let a child use the RDMA objects that it inherits, even to destroy them.
void BypassEnd::become_guest() {
  is_guest_ = true;
  static auto& abandoned = *new std::vector<std::unique_ptr<bypass::Link>>;
  if (link_ && bypass_->medium() == bypass::Medium::kRdma) abandoned.push_back(std::move(link_));
  make_bypass();
}

bool BypassEnd::depart(bool can_reach_link) {
  const Access bypass(*this);
  if (!bypass->has_link()) return true;
  if (link_ && can_reach_link) {
    bypass->depart();
    if (bypass->is_over()) bypass->release_link();
  } else if (is_guest_ && bypass->medium() == bypass::Medium::kRdma && !file_->has_owner()) {
    bypass->abort();  // Nobody can tell what was on its way.
  } else {
    file_->ask_to_close();
  }
  return !bypass->has_link();
}

}  // namespace weir::posix
