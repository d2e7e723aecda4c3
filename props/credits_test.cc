// Flow control. In each case every invariant holds: above all, data never outruns credit or meets
// receiver-not-ready, no queue overflows, and nothing waits for ever.
#include <gtest/gtest.h>

#include "props/property.h"

namespace weir::props {
namespace {

using enum Rare;

TEST(Credits, QueuesMayBeSmallAndUnequal) {
  expect_invariants_hold({
      .family = Family::kCredits,
      .cases = 200,
      .must_reach = {kCreditStall, kBufferStall, kReceiverNotReady, kRetransmission, kIwarp},
  });
}

TEST(Credits, BothDirectionsMayFillTheSmallestQueues) {
  expect_invariants_hold({
      .family = Family::kCredits,
      .cases = 200,
      .aim =
          [](Scenario& scenario) {
            for_each_end(scenario,
                         [](End& end) { end.send_queue_size = end.receive_queue_size = 8; });
          },
      .must_reach = {kBothDirectionsFull, kCreditStall},
  });
}

TEST(Credits, ADeepSendQueueWaitsForAShallowReceiver) {
  expect_invariants_hold({
      .family = Family::kCredits,
      .cases = 100,
      .aim =
          [](Scenario& scenario) {
            for_each_end(scenario, [](End& end) {
              end.send_queue_size = 512;
              end.receive_queue_size = 8;
            });
          },
      .must_reach = {kCreditStall},
  });
}

TEST(Credits, AShallowSendQueueHoldsBackAmpleCredit) {
  expect_invariants_hold({
      .family = Family::kCredits,
      .cases = 100,
      .aim =
          [](Scenario& scenario) {
            for_each_end(scenario, [](End& end) {
              end.send_queue_size = 8;
              end.receive_queue_size = 512;
            });
            scenario.adversity.hold_completion = 300;
          },
      .must_reach = {kSendQueueFull},
  });
}

TEST(Credits, CountersSurviveTheirWrap) {
  expect_invariants_hold({
      .family = Family::kCredits,
      .cases = 100,
      .aim = [](Scenario& scenario) { scenario.first_sequence = 65'535 - scenario.seed % 24; },
      .must_reach = {kCounterWrap, kCreditStall},
  });
}

}  // namespace
}  // namespace weir::props
