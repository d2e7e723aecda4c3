// Programs that stay away. In each case every invariant holds: above all, a receiver takes in what
// comes, a sender that has left loses no byte to a slow reader, and an idle connection costs
// little.
#include <gtest/gtest.h>

#include "props/property.h"

namespace weir::props {
namespace {

using enum Rare;

TEST(Absence, ProgramsMayStayAwayForMinutes) {
  expect_invariants_hold({
      .family = Family::kAbsence,
      .cases = 400,
      .must_reach = {kTakenIn, kIntakeFull, kBudgetSpent, kLongDrain, kDrainGivenUp,
                     kCloseWithHeldBytes, kExitWithHeldBytes, kPromptBurst, kSharedQueue},
  });
}

TEST(Absence, AnIdleConnectionGoesBackToItsFirstSize) {
  expect_invariants_hold({
      .family = Family::kGrowth,
      .cases = 200,
      .aim =
          [](Scenario& scenario) {
            for_each_end(scenario, [](End& end) { end.ending = Ending::kIdle; });
            // So short that a recall may cross the next send.
            scenario.a.growth.idle_us = scenario.b.growth.idle_us = 10 + scenario.seed % 64;
          },
      .must_reach = {kRecallGranted, kRecallDeclined, kSendRingShrunk},
  });
}

}  // namespace
}  // namespace weir::props
