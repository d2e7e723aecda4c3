#include "props/checkers/credit_checker.h"

#include <algorithm>

namespace weir::props {

void CreditChecker::learn_initial_credit(std::uint16_t credit) {
  initial_credit_ = credit;
  limit_ = std::max(limit_, sent_ + credit);  // An UPDATE may have been polled first.
}

void CreditChecker::spend() {
  judge_.require(sent_ < limit_, Invariant::kCreditConservation,
                 "it sent message number {} with a limit of {}", sent_, limit_);
  judge_.reach_if(static_cast<std::uint16_t>(++sent_) == 0, Rare::kCounterWrap);
}

void CreditChecker::grant_initial_credit(std::uint16_t credit, std::size_t receives_posted) {
  grant(static_cast<std::uint16_t>(granted_ + credit), receives_posted);
}

void CreditChecker::grant(std::uint16_t limit, std::size_t receives_posted) {
  // The peer reads a lowered limit as a grant of about 65,000, and so does this.
  granted_ += static_cast<std::uint16_t>(limit - granted_);
  judge_.require(granted_ <= received_ + receives_posted, Invariant::kCreditConservation,
                 "limit {} lets the peer send {} more messages, and {} receives are posted", limit,
                 granted_ - received_, receives_posted);
}

// Until it next polls, the peer can send four UPDATEs and three CONTROLs.
void CreditChecker::check_spares(std::size_t receives_posted) {
  constexpr std::uint64_t kMostWithoutCredit = 7;
  judge_.require(
      granted_ + kMostWithoutCredit <= received_ + receives_posted, Invariant::kDataFindsReceive,
      "the peer has {} credits and may send {} messages more, and {} receives are posted",
      granted_ - received_, kMostWithoutCredit, receives_posted);
}

}  // namespace weir::props
