// Larger worlds than those of exhaustive_test.cc, for .ci/run --full.
#include <gtest/gtest.h>

#include "props/exhaustive/expect.h"
#include "props/exhaustive/switch_search.h"

namespace weir::props::exhaustive {
namespace {

TEST(Deep, BothWaysTwiceRoundEveryRingWithLateAcknowledgements) {
  const EndBounds end{.grant = 8, .bytes_to_send = 4, .may_sleep = false};
  EXPECT_TRUE(expect_no_violation({{end, end}}).has_wrapped_and_stalled);
}

TEST(Deep, BothWaysTwiceRoundEveryRingOnOneCredit) {
  const EndBounds end{.bytes_to_send = 4, .may_sleep = false};
  const Bounds bounds{.ends = {end, end}, .acknowledges_late = false};
  EXPECT_TRUE(expect_no_violation(bounds).has_wrapped_and_stalled);
}

TEST(Deep, OddRingsAndMixedSizes) {
  const EndBounds sender{.send_ring_bytes = 3,
                         .inline_data_bytes = 1,
                         .bytes_to_send = 6,
                         .largest_send = 2,
                         .may_sleep = false};
  const EndBounds receiver{
      .receive_ring_bytes = 3, .grant = 3, .largest_receive = 2, .may_sleep = false};
  EXPECT_TRUE(expect_no_violation({{sender, receiver}}).has_wrapped_and_stalled);
}

TEST(Deep, EveryEndingInEveryOrderOfCompletions) {
  const EndBounds end{
      .has_second_thread = false, .may_shut_down = true, .may_close = true, .may_abort = true};
  EndBounds sender = end;
  sender.bytes_to_send = 1;
  const Bounds bounds{.ends = {sender, end}, .mixes_within_a_poll = true};
  EXPECT_TRUE(expect_no_violation(bounds).has_released_both);
}

TEST(Deep, RecallsByAnEndThatShutsDown) {
  const EndBounds sender{
      .bytes_to_send = 3, .may_sleep = false, .may_shut_down = true, .is_tended = true};
  const EndBounds receiver{.receive_ring_bytes = 4,
                           .may_sleep = false,
                           .may_shut_down = true,
                           .recalls = 2,
                           .is_tended = true};
  const Bounds bounds{.ends = {sender, receiver}, .acknowledges_late = false};
  EXPECT_TRUE(expect_no_violation(bounds).has_returned_buffers);
}

TEST(Deep, TheSwitchOnRdmaWithEveryMishapAtOnce) {
  expect_sound_switches({.bytes = 2,
                         .link_may_fail = true,
                         .sender_may_be_killed = true,
                         .sender_has_forked = true,
                         .reader_may_leave = true,
                         .reader_has_forked = true});
}

}  // namespace
}  // namespace weir::props::exhaustive
