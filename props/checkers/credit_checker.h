#pragma once

#include <cstddef>
#include <cstdint>

#include "props/checkers/findings.h"

namespace weir::props {

// One end's credits, counted in 64 bits where the wire has 16. It spends only what it has been told
// of, and grants only what posted receives back.
class CreditChecker {
 public:
  CreditChecker(Judge& judge, std::uint16_t first_sequence)
      : judge_(judge),
        sent_(first_sequence),
        limit_(first_sequence),
        received_(first_sequence),
        granted_(first_sequence) {}

  // As a sender.
  void learn_initial_credit(std::uint16_t credit);
  void learn_limit(std::uint16_t limit) { limit_ += static_cast<std::uint16_t>(limit - limit_); }
  void spend();

  // The protocol lets a sender wait once it has used half of its credit.
  [[nodiscard]] bool may_wait() const { return 2 * (limit_ - sent_) <= initial_credit_; }
  [[nodiscard]] bool is_low() const { return 4 * (limit_ - sent_) <= initial_credit_; }

  // As a receiver.
  void grant_initial_credit(std::uint16_t credit, std::size_t receives_posted);
  void grant(std::uint16_t limit, std::size_t receives_posted);
  void check_spares(std::size_t receives_posted);  // It has seen all that came.
  void credit_used() { ++received_; }

 private:
  Judge& judge_;
  std::uint64_t initial_credit_ = 0;
  std::uint64_t sent_;
  std::uint64_t limit_;
  std::uint64_t received_;
  std::uint64_t granted_;
};

}  // namespace weir::props
