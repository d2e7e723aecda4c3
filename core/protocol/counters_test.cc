#include <gtest/gtest.h>

#include "core/protocol/credits.h"
#include "core/protocol/ending.h"
#include "core/protocol/send_queue.h"
#include "core/protocol/wakeup.h"

namespace weir::protocol {
namespace {

int spend_all(SendCredit& credit) {
  int count = 0;
  for (; credit.can_send(); ++count) credit.spend();
  return count;
}

TEST(SendCredit, LeavesAFewUnusedButAlwaysUsesHalf) {
  for (const auto& [grant, usable] : {std::pair{1, 1}, {4, 3}, {16, 12}, {65534, 65530}}) {
    SendCredit credit(static_cast<std::uint16_t>(grant), 0);
    EXPECT_EQ(spend_all(credit), usable);
  }
}

TEST(SendCredit, CrossesTheWrap) {
  SendCredit credit(3, 65534);
  EXPECT_EQ(spend_all(credit), 3);
  ASSERT_TRUE(credit.raise_to(3));
  EXPECT_EQ(spend_all(credit), 2);
}

TEST(SendCredit, TakesARepeatedLimitButNotALowerOne) {
  SendCredit credit(16, 0);
  EXPECT_TRUE(credit.raise_to(16));
  EXPECT_FALSE(credit.raise_to(15));
  EXPECT_EQ(credit.available(), 16);
}

TEST(SendCredit, TakesTheLargestWindowBackInOneStep) {
  SendCredit credit(65534, 0);
  const int sent = spend_all(credit);
  EXPECT_TRUE(credit.raise_to(static_cast<std::uint16_t>(sent + 65534)));
  EXPECT_EQ(credit.available(), 65534);
}

TEST(ReceiveCredit, IsReturnedAtHalfAndNeverOverdrawn) {
  ReceiveCredit credit(3, 65535);
  ASSERT_TRUE(credit.spend());
  EXPECT_FALSE(credit.is_update_due());
  ASSERT_TRUE(credit.spend());
  EXPECT_TRUE(credit.is_update_due());
  EXPECT_TRUE(credit.spend());
  EXPECT_FALSE(credit.spend());
  EXPECT_EQ(credit.raise(), 5);
  EXPECT_FALSE(credit.is_update_due());
}

TEST(SendQueue, KeepsSlotsFromData) {
  SendQueue queue(8);
  for (int i = 0; i < 6; ++i) queue.take(false);
  EXPECT_EQ(queue.free_for_data(), 0U);
  EXPECT_EQ(queue.free(), 2U);
}

TEST(SendQueue, SignalsOnceInEachQuarter) {
  SendQueue queue(16);
  for (int request = 1; request <= 8; ++request) EXPECT_EQ(queue.take(false), request % 4 == 0);
  EXPECT_TRUE(queue.take(true));
  EXPECT_FALSE(queue.take(false));
  EXPECT_TRUE(queue.is_covered(9));
  EXPECT_FALSE(queue.is_covered(10));
}

TEST(SendQueue, ACompletionFreesEverySlotUpToItsOwnOnce) {
  SendQueue queue(16);
  for (int i = 0; i < 5; ++i) queue.take(false);
  EXPECT_EQ(queue.complete(request_id(4, 99)), 4U);
  EXPECT_EQ(queue.free(), 15U);
  EXPECT_DEATH(queue.complete(request_id(4, 99)), "slots != 0");
}

TEST(RequestId, KeepsItsPartsApart) {
  const transport::RequestId id = request_id(0x1'ffff'ffff, 0xffff'fffe);
  EXPECT_FALSE(is_receive(id));
  EXPECT_EQ(number_of(id), kSequenceMask);
  EXPECT_EQ(ring_position_of(id), 0xffff'fffeU);
  EXPECT_TRUE(is_receive(receive_id(0)));
}

TEST(Wakeup, OnlyWhatFollowsArmingCounts) {
  Wakeup wakeup;
  wakeup.polled_empty();
  wakeup.posted_signalled();
  wakeup.armed();
  EXPECT_FALSE(wakeup.is_watching());
  wakeup.polled_empty();
  EXPECT_TRUE(wakeup.is_watching());
  EXPECT_FALSE(wakeup.is_promised());
  wakeup.posted_signalled();
  EXPECT_TRUE(wakeup.is_promised());
  wakeup.arrived();
  EXPECT_FALSE(wakeup.is_armed());
}

TEST(Ending, ShutdownWaitsBehindBytesButAResetDoesNot) {
  Ending ending;
  ending.ask(Control::kShutdown);
  EXPECT_EQ(ending.next(true), std::nullopt);
  EXPECT_EQ(ending.next(false), Control::kShutdown);
  ending.ask(Control::kReset);
  EXPECT_EQ(ending.next(true), Control::kReset);
}

TEST(Ending, TheSecondShutdownIsADisconnect) {
  Ending ending;
  ending.received(Control::kShutdown);
  ending.ask(Control::kShutdown);
  EXPECT_EQ(ending.next(false), Control::kDisconnect);
}

TEST(Ending, NothingFollowsTwoShutdowns) {
  Ending ending;
  ending.sent(Control::kShutdown);
  ending.received(Control::kShutdown);
  ending.ask(Control::kDisconnect);
  EXPECT_EQ(ending.next(false), std::nullopt);
}

TEST(Ending, ADisconnectBehindAResetIsNoCleanEnd) {
  Ending ending;
  ending.received(Control::kReset);
  ending.received(Control::kDisconnect);
  EXPECT_FALSE(ending.input_ended());
}

}  // namespace
}  // namespace weir::protocol
