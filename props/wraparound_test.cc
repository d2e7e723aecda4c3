// The send ring's end. In each case every invariant holds: above all, bytes out equal bytes in, and
// a request has one scatter entry, which never crosses the ring's end.
#include <gtest/gtest.h>

#include "props/property.h"

namespace weir::props {
namespace {

using enum Rare;

TEST(Wraparound, TransfersMayEndBeforeOnAndAfterTheRingsEnd) {
  expect_invariants_hold({
      .family = Family::kWraparound,
      .cases = 200,
      .must_reach = {kRingWrap, kWrapCut, kEndsOnRingEnd, kInlineAfterCopied, kGathered,
                     kBufferStall, kRetransmission},
  });
}

TEST(Wraparound, VectorsAreCutByTheWrap) {
  expect_invariants_hold({
      .family = Family::kWraparound,
      .cases = 100,
      .aim =
          [](Scenario& scenario) {
            for_each_end(scenario, [](End& end) {
              for (Task& task : end.tasks) {
                for (Step& step : task.steps) step.pieces = 2 + step.bytes % 15;
              }
            });
          },
      .must_reach = {kVectorCut},
  });
}

TEST(Wraparound, WithoutInlineDataEveryByteGoesThroughTheRing) {
  expect_invariants_hold({
      .family = Family::kWraparound,
      .cases = 100,
      .aim =
          [](Scenario& scenario) {
            for_each_end(scenario, [](End& end) { end.inline_bytes = 0; });
            scenario.a.max_inline_bytes = scenario.b.max_inline_bytes = 0;
          },
      .must_reach = {kWrapCut, kEndsOnRingEnd},
  });
}

TEST(Wraparound, InlineDataMayWrapTheWorkQueue) {
  expect_invariants_hold({
      .family = Family::kWraparound,
      .cases = 100,
      .aim =
          [](Scenario& scenario) {
            for_each_end(scenario, [](End& end) {
              end.inline_bytes = 220;
              end.send_queue_size = 8;
            });
          },
      .must_reach = {kInlineWrapsQueue},
  });
}

TEST(Wraparound, OnIwarpATransferIsTwoRequestsAndFreesItsBytesOnce) {
  expect_invariants_hold({
      .family = Family::kWraparound,
      .cases = 100,
      .aim = [](Scenario& scenario) { scenario.iwarp = true; },
      .must_reach = {kIwarp, kWrapCut},
  });
}

TEST(Wraparound, BuffersMayGrowAndShrinkUnderTraffic) {
  expect_invariants_hold({
      .family = Family::kGrowth,
      .cases = 250,
      .must_reach = {kSendRingGrown, kGrownInFlight, kSendRingShrunk, kReceiveBufferGrown,
                     kReceiveBufferShrunk, kWrapCut},
  });
}

TEST(Wraparound, BuffersThatCannotGrowGoOnAsTheyAre) {
  expect_invariants_hold({
      .family = Family::kGrowth,
      .cases = 60,
      .aim = [](Scenario& scenario) { scenario.a.locked_memory_kib = 20; },
      .must_reach = {kGrowthRefused},
  });
}

}  // namespace
}  // namespace weir::props
