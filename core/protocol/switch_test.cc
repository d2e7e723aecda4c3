// The usual course of a turn, and what no honest peer says. props/exhaustive has all the rest.
#include <gtest/gtest.h>

#include "core/protocol/input_switch.h"
#include "core/protocol/output_switch.h"

namespace weir::protocol {
namespace {

using Kind = InputSwitch::Source::Kind;
using Route = OutputSwitch::Route;
using Sent = SenderNotice::Stage;
using Read = ReaderNotice::Stage;

// TCP has carried 10 bytes, of which 4 have been read, when 5 go by the bypass.
class Switches : public testing::Test {
 protected:
  Switches() {
    input_.grant(4);
    exchange();
    output_.move(10, 5);
    exchange();
  }

  void exchange() {
    input_.on_news(tcp_, input_.notice(), output_.notice());
    output_.on_news(output_.notice(), input_.notice());
  }

  void expect_source(Kind kind, std::uint64_t bytes = 0) const {
    EXPECT_EQ(input_.source().kind, kind);
    EXPECT_EQ(input_.source().bytes, bytes);
  }

  InputSwitch::TcpInput tcp_{10};
  InputSwitch input_{8};
  OutputSwitch output_;
};

TEST_F(Switches, TheReaderFinishesEachPathBeforeTheNext) {
  output_.sent(output_.room());
  output_.come_back();
  EXPECT_EQ(output_.route(), Route::kWait);
  tcp_ = {13, true};
  exchange();
  EXPECT_EQ(output_.route(), Route::kTcp);
  EXPECT_EQ(output_.room(), 0U);

  expect_source(Kind::kTcp, 6);
  input_.read(6);
  expect_source(Kind::kBypass, 8);
  input_.read(8);
  expect_source(Kind::kKernel);
  EXPECT_TRUE(input_.status() && output_.status());
}

TEST_F(Switches, AFinMeansNothingWhileATurnIsOpen) {
  tcp_.has_fin = true;
  exchange();
  input_.read(6);
  input_.read(5);
  expect_source(Kind::kWait);
  input_.on_link_lost();
  expect_source(Kind::kKernel);
}

TEST_F(Switches, ASecondTurnFollowsBytesOnTcp) {
  output_.come_back();
  exchange();
  input_.read(6);
  input_.read(5);
  EXPECT_EQ(output_.room(), 0U);
  input_.grant(10);
  tcp_.arrived = 12;
  exchange();
  input_.read(2);
  EXPECT_EQ(output_.room(), 8U);
}

TEST_F(Switches, ARecallLosesNothing) {
  input_.recall();
  output_.sent(2);
  for (int i = 0; i < 3; ++i) exchange();
  EXPECT_TRUE(input_.has_left());
  EXPECT_EQ(input_.unread_in_ring(), 7U);
  EXPECT_EQ(output_.route(), Route::kTcp);
}

TEST_F(Switches, BytesThatCrossALeavingReaderResetBothEnds) {
  input_.leave();
  output_.sent(2);
  exchange();
  EXPECT_EQ(input_.status().error().code(), std::errc::connection_reset);
  EXPECT_EQ(output_.status().error().code(), std::errc::connection_reset);
}

TEST_F(Switches, ALostLinkResetsOnlyIfBytesHadNotLanded) {
  OutputSwitch unlucky = output_;
  unlucky.sent(1);
  unlucky.on_link_lost();
  EXPECT_EQ(unlucky.route(), Route::kReset);
  output_.on_link_lost();
  EXPECT_EQ(output_.route(), Route::kTcp);
}

TEST_F(Switches, AnImpossibleNoticeOfTheSendersIsRefused) {
  const auto is_refused = [&](InputSwitch input, const SenderNotice& notice) {
    input.on_news(tcp_, input.notice(), notice);
    return input.status().error().code() == std::errc::protocol_error;
  };
  EXPECT_FALSE(is_refused(input_, {1, 10, 8, Sent::kEnded}));
  for (const SenderNotice& notice : {SenderNotice{1, 10, 9, Sent::kOpen},
                                     {1, 10, 4, Sent::kOpen},
                                     {1, 11, 5, Sent::kOpen},
                                     {2, 10, 6, Sent::kOpen},
                                     {0, 0, 5, Sent::kEnded},
                                     {1, 10, 5, Sent{3}}}) {
    EXPECT_TRUE(is_refused(input_, notice)) << notice.turn << ' ' << notice.sent;
  }

  InputSwitch granted(8);
  EXPECT_TRUE(is_refused(granted, {1, 10, 1, Sent::kOpen}));
  granted.grant(4);
  EXPECT_TRUE(is_refused(granted, {1, 3, 1, Sent::kOpen}));
  EXPECT_TRUE(is_refused(granted, {1, 10, 0, Sent::kOpen}));
  tcp_.has_fin = true;
  EXPECT_TRUE(is_refused(granted, {1, 11, 1, Sent::kOpen}));

  output_.come_back();
  exchange();
  EXPECT_TRUE(is_refused(input_, {1, 10, 6, Sent::kEnded}));
  EXPECT_TRUE(is_refused(input_, {1, 10, 5, Sent::kOpen}));
}

TEST_F(Switches, AnImpossibleNoticeOfTheReadersIsRefused) {
  for (const ReaderNotice& notice : {ReaderNotice{2, 8, 0, Read::kReading},
                                     {0, 8, 0, Read::kReading},
                                     {1, 7, 0, Read::kReading},
                                     {1, 8, 6, Read::kLeft},
                                     {1, 8, 0, Read{3}}}) {
    OutputSwitch output = output_;
    output.on_news(output.notice(), notice);
    EXPECT_EQ(output.status().error().code(), std::errc::protocol_error) << notice.turn;
  }
}

}  // namespace
}  // namespace weir::protocol
