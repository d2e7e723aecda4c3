// Each world spends its states on one part of the protocol.
#include <gtest/gtest.h>

#include "props/exhaustive/expect.h"

namespace weir::props::exhaustive {
namespace {

TEST(Exhaustive, OneWay) {
  EXPECT_TRUE(expect_no_violation({{EndBounds{.bytes_to_send = 4}, {}}}).has_wrapped_and_stalled);
}

TEST(Exhaustive, OneWayOnIwarpWithNothingInline) {
  const Bounds bounds{
      .ends = {EndBounds{.bytes_to_send = 4}, {}}, .is_iwarp = true, .device_has_inline = false};
  EXPECT_TRUE(expect_no_violation(bounds).has_wrapped_and_stalled);
}

TEST(Exhaustive, BothWaysOnOneCredit) {
  const EndBounds end{.send_ring_bytes = 1, .receive_ring_bytes = 4, .bytes_to_send = 2};
  EXPECT_TRUE(expect_no_violation({{end, end}}).has_wrapped_and_stalled);
}

TEST(Exhaustive, BothWaysTwiceRoundEveryRing) {
  const EndBounds end{.grant = 8, .bytes_to_send = 4, .may_sleep = false};
  const Bounds bounds{.ends = {end, end}, .acknowledges_late = false};
  EXPECT_TRUE(expect_no_violation(bounds).has_wrapped_and_stalled);
}

TEST(Exhaustive, Gathering) {
  const EndBounds sender{
      .send_ring_bytes = 4, .send_depth = 8, .inline_data_bytes = 1, .bytes_to_send = 5};
  const EndBounds receiver{.receive_ring_bytes = 16, .grant = 8, .may_sleep = false};
  EXPECT_TRUE(expect_no_violation({{sender, receiver}}).has_gathered);
}

TEST(Exhaustive, BothEndsShutDownAndClose) {
  const EndBounds end{.receive_ring_bytes = 4,
                      .grant = 4,
                      .inline_data_bytes = 1,
                      .bytes_to_send = 1,
                      .has_second_thread = false,
                      .may_shut_down = true,
                      .may_close = true};
  EXPECT_TRUE(expect_no_violation({{end, end}}).has_released_both);
}

TEST(Exhaustive, ASenderClosesOrAbortsWithBytesHeld) {
  const EndBounds sender{.bytes_to_send = 2,
                         .largest_send = 2,
                         .may_sleep = false,
                         .may_close = true,
                         .may_abort = true};
  expect_no_violation({{sender, {.has_second_thread = false}}});
}

TEST(Exhaustive, ASenderDrainsWhileTheReceiverCloses) {
  const EndBounds sender{.send_ring_bytes = 8,
                         .send_depth = 8,
                         .inline_data_bytes = 1,
                         .bytes_to_send = 2,
                         .may_sleep = false,
                         .may_drain = true};
  const EndBounds receiver{
      .receive_ring_bytes = 4, .grant = 4, .may_sleep = false, .may_close = true};
  expect_no_violation({{sender, receiver}});
}

TEST(Exhaustive, ARecallMayCrossDataAndTheEnd) {
  const EndBounds sender{
      .bytes_to_send = 3, .may_sleep = false, .may_shut_down = true, .is_tended = true};
  const EndBounds receiver{
      .receive_ring_bytes = 4, .may_sleep = false, .recalls = 2, .is_tended = true};
  const Report report =
      expect_no_violation({.ends = {sender, receiver}, .acknowledges_late = false});
  EXPECT_TRUE(report.has_returned_buffers);
  EXPECT_TRUE(report.has_declined_recall);
}

// The most messages that take no credit, to an end that sends without polling.
TEST(Exhaustive, UpdatesAndEveryEndingFindSpareReceives) {
  const EndBounds sender{
      .send_depth = 8, .inline_data_bytes = 1, .bytes_to_send = 3, .may_sleep = false};
  const EndBounds receiver{
      .send_depth = 8, .grant = 2, .may_sleep = false, .may_shut_down = true, .may_abort = true};
  expect_no_violation({.ends = {sender, receiver}, .acknowledges_late = false});
}

}  // namespace
}  // namespace weir::props::exhaustive
