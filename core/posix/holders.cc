#include "core/posix/holders.h"

#include <sys/mman.h>

#include <utility>

#include "core/transport/assert.h"

namespace weir::posix {

std::shared_ptr<Holders::Cell> Holders::Cells::take() {
  WEIR_ASSERT(left_ != 0);
  if (!next_) {
    const std::size_t bytes = left_ * sizeof(Cell);
    void* const start =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    next_.reset(static_cast<Cell*>(start), [bytes](Cell* all) { munmap(all, bytes); });
  }
  --left_;
  return std::exchange(next_, {next_, next_.get() + 1});
}

void Holders::add_child(Cells& cells) {
  if (!cell_ && !has_stranger_) {
    cell_ = cells.take();
    if (cell_) *cell_ = 1;
  }
  cell_ ? static_cast<void>(++*cell_) : add_stranger();
}

void Holders::add_stranger() {
  if (!std::exchange(has_stranger_, true) && cell_) ++*cell_;
}

bool Holders::is_alone() const {
  return !has_stranger_ && !has_left_ && (!cell_ || *cell_ % kClaim == 1);
}

bool Holders::claim() {
  if (!cell_) return is_alone();
  std::uint64_t alone = *cell_ / kClaim * kClaim + 1;
  return is_alone() && cell_->compare_exchange_strong(alone, alone + kClaim);
}

bool Holders::leave() {
  if (std::exchange(has_left_, true)) return false;
  const std::uint64_t before = cell_ ? cell_->fetch_sub(1) : 1;
  claims_at_leave_ = before / kClaim;
  return !has_stranger_ && before % kClaim == 1;
}

bool Holders::rejoin() {
  if (!std::exchange(has_left_, false) || !cell_) return true;
  return cell_->fetch_add(1) / kClaim == claims_at_leave_;
}

}  // namespace weir::posix
