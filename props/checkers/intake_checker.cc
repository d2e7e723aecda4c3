#include "props/checkers/intake_checker.h"

#include <algorithm>

namespace weir::props {

void IntakeChecker::allocated(std::size_t bytes) {
  allocated_bytes_ += bytes;
  most_allocated_bytes_ = std::max(most_allocated_bytes_, allocated_bytes_);
  judge_.reach_if(true, Rare::kTakenIn);
  judge_.require(allocated_bytes_ <= limits_.host_bytes, Invariant::kIntakeLimit,
                 "it has {} bytes of ordinary memory, and a budget of {}", allocated_bytes_,
                 limits_.host_bytes);
}

void IntakeChecker::check_within_limit(Judge& end, const Unread& unread) const {
  const std::size_t limit = unread.fixed_bytes != 0
                                ? unread.fixed_bytes
                                : unread.registered_bytes + limits_.connection_bytes;
  end.require(unread.bytes <= limit, Invariant::kIntakeLimit,
              "it has {} bytes unread, and a limit of {}", unread.bytes, limit);
}

// A buffer is taken in whole or not at all, and the first and last chunks may be part empty.
void IntakeChecker::check_may_refuse(Judge& end, const Unread& unread) const {
  if (unread.fixed_bytes != 0) return;
  const std::size_t step = unread.registered_bytes + 2 * limits_.chunk_bytes;
  const bool is_full = unread.bytes + step > limits_.connection_bytes;
  const bool budget_was_spent = most_allocated_bytes_ + step > limits_.host_bytes;
  end.require(is_full || budget_was_spent, Invariant::kIntake,
              "it takes no more in, with {} bytes unread of the {} that it may keep", unread.bytes,
              limits_.connection_bytes);
  end.reach_if(allocated_bytes_ != 0, is_full ? Rare::kIntakeFull : Rare::kBudgetSpent);
}

}  // namespace weir::props
