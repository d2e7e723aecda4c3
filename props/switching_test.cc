// TCP connections with a bypass. In each case every invariant holds, whatever befalls it.
#include <gtest/gtest.h>

#include "props/property.h"

namespace weir::props {
namespace {

using enum Rare;

TEST(Switching, BytesMoveThereAndBackThroughEveryMishap) {
  expect_invariants_hold({
      .family = Family::kBypass,
      .cases = 1000,
      .must_reach = {kBypassCarried, kBypassInSharedMemory, kBypassLeftAndResumed,
                     kBypassBesideKernelCall, kBypassReopened, kBypassLeftovers, kBypassRedialled,
                     kBypassGivenUp, kBypassSmallRing, kBypassWrongKey, kBypassSquatted,
                     kPeerKilled, kReset},
  });
}

TEST(Switching, AStreamSurvivesThirtySecondsOfTotalLoss) {
  expect_invariants_hold({
      .family = Family::kBypass,
      .cases = 200,
      .aim =
          [](Scenario& scenario) {
            scenario.bypass.shared_memory = false;
            scenario.bypass.incidents = {{.kind = Mishap::kOutage,
                                          .at_call = 1 + scenario.seed % 32,
                                          .lasts_us = 30'000'000}};
          },
      .must_reach = {kBypassOutlastedOutage},
  });
}

}  // namespace
}  // namespace weir::props
