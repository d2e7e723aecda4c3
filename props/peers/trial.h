// One case of a property about a foreign peer.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "props/scenario/dice.h"

namespace weir::props::peers {

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

struct Trial {
  Dice dice;                          // For all that is fixed before the first step.
  std::vector<std::uint64_t> script;  // A seed for each step. Shrinking removes steps.
  std::set<std::string_view> reached{};
  std::string story{};  // Printed if the case fails.

  void reach_if(bool has_reached, std::string_view name) {
    if (has_reached) reached.insert(name);
  }
  void tell(const std::string& line) { story += line + "\n"; }
};

// Fails the current test if `play` throws in any case, or if no case reaches one of the names.
void check_trials(int cases, std::span<const std::string_view> must_reach,
                  const std::function<void(Trial&)>& play);

}  // namespace weir::props::peers
