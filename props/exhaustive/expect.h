#pragma once

#include <gtest/gtest.h>

#include <iostream>

#include "props/exhaustive/search.h"

namespace weir::props::exhaustive {

// Explores a world, prints its size, and fails the test if a rule is broken in it.
inline Report expect_no_violation(const Bounds& bounds) {
  Report report = explore(bounds);
  std::cout << report.states << " states, " << report.transitions << " transitions, "
            << report.views << " views, depth " << report.depth << "\n";
  EXPECT_TRUE(report.violation.empty()) << "violation: " << report.violation;
  return report;
}

}  // namespace weir::props::exhaustive
