// Each check of the program's view passes the right answer, and fails a wrong one.
#include "props/checkers/call_checks.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "props/checkers/rest_checks.h"
#include "props/pattern/pattern.h"

namespace weir::props {
namespace {

using namespace std::chrono_literals;

constexpr Error kReset{std::errc::connection_reset, "reset"};
constexpr Error kNoAnswer{std::errc::timed_out, "no answer"};
constexpr Error kBrokenPipe{std::errc::broken_pipe, "broken pipe"};
constexpr Error kWouldBlock{std::errc::operation_would_block, "would block"};

class ProgramView : public testing::Test {
 protected:
  // The name of the invariant that has been broken since the last verdict.
  std::string_view verdict() {
    const auto violation = std::exchange(findings.violation, {});
    return violation ? name_of(violation->invariant) : "sound";
  }

  void peer_sends(std::uint64_t bytes) {
    peer.offered = peer.accepted = peer.posted = self.arrived = bytes;
  }

  std::string_view receive(const Result<std::size_t>& result,
                           Call call = {.before = {}, .bytes = 100}) {
    call.before = self;
    check_receive(judge, ends, call, result,
                  pattern_at(peer.stream, self.read, result ? *result : 0));
    return verdict();
  }

  std::string_view send(const Result<std::size_t>& result, Flags flags = {}) {
    check_send(judge, ends, {self, 100, flags}, result, 64);
    return verdict();
  }

  std::string_view poll(Readiness ready, Duration elapsed) {
    check_poll(judge, ends, {.before = self, .timeout = 100ms, .elapsed = elapsed},
               {.readable = true}, ready);
    return verdict();
  }

  template <typename Check, typename... Args>
  std::string_view at_rest(Check check, Args... args) {
    check(judge, ends, args...);
    return verdict();
  }

  Findings findings;
  Judge judge{findings, "test"};
  Ledger self{.stream = 1};
  Ledger peer{.stream = 2};
  Ends ends{self, peer};
};

TEST_F(ProgramView, OneWrongByteBreaksTheStream) {
  peer_sends(100);
  const auto right = pattern_at(peer.stream, 0, 100);
  std::vector bytes(right.begin(), right.end());
  check_receive(judge, ends, {self, 100}, 100, bytes);
  EXPECT_EQ(verdict(), "sound");
  bytes[57] ^= std::byte{1};
  check_receive(judge, ends, {self, 100}, 100, bytes);
  EXPECT_EQ(findings.violation->detail, "test: byte 57 of the stream is not the one that was sent");
  EXPECT_EQ(verdict(), "stream-integrity");
}

TEST_F(ProgramView, BytesCannotBeReadBeforeTheyAreAnnounced) {
  peer_sends(100);
  self.arrived = 99;
  EXPECT_EQ(receive(100), "stream-integrity");
}

TEST_F(ProgramView, ACleanEndNeedsAShutdownAndEveryByte) {
  EXPECT_EQ(receive(0), "clean-end");
  peer.output_shut = true;
  EXPECT_EQ(receive(0), "sound");
  peer.accepted = 1;
  EXPECT_EQ(receive(0), "clean-end");
}

TEST_F(ProgramView, ReceivedBytesComeBeforeAnError) {
  peer.aborted = true;
  peer_sends(5);
  EXPECT_EQ(receive(kReset), "data-before-error");
  self.read = 5;
  EXPECT_EQ(receive(kReset), "sound");
}

TEST_F(ProgramView, AnErrorNeedsACause) {
  EXPECT_EQ(receive(kReset), "socket-semantics");
  EXPECT_EQ(send(kBrokenPipe), "socket-semantics");
  peer.closed = true;
  EXPECT_EQ(send(kBrokenPipe), "sound");
  EXPECT_EQ(receive(kReset), "socket-semantics");
  self.offered = 1;
  EXPECT_EQ(receive(kReset), "sound");
}

TEST_F(ProgramView, OnlyInputAfterAShutdownOfBothWaysMayReset) {
  peer.input_limit = self.offered = 10;
  EXPECT_EQ(send(kReset), "socket-semantics");
  self.offered = 11;
  EXPECT_EQ(send(kReset), "sound");
}

TEST_F(ProgramView, TheFirstCauseSticks) {
  peer.fate = Fate::kCutOff;
  self.first_error = kNoAnswer.code();
  EXPECT_EQ(receive(kNoAnswer), "sound");
  EXPECT_EQ(receive(kReset), "socket-semantics");
}

TEST_F(ProgramView, WaitAllIsShortOnlyAtTheEnd) {
  peer_sends(5);
  const Call call{.before = {}, .bytes = 100, .flags = {.wait_all = true}};
  EXPECT_EQ(receive(5, call), "time-out");
  peer.output_shut = true;
  EXPECT_EQ(receive(5, call), "sound");
  EXPECT_EQ(receive(4, call), "socket-semantics");
}

TEST_F(ProgramView, SendFailsAfterShutdown) {
  self.output_shut = true;
  EXPECT_EQ(send(kBrokenPipe), "sound");
  EXPECT_EQ(send(100), "socket-semantics");
}

TEST_F(ProgramView, SendTakesNoMoreThanItIsGivenAndNothingBehindTheEnd) {
  EXPECT_EQ(send(100), "sound");
  EXPECT_EQ(send(101), "socket-semantics");
  peer.saw_clean_end = true;
  EXPECT_EQ(send(100), "clean-end");
}

TEST_F(ProgramView, AnAbortIsReportedAsAReset) {
  peer.aborted = true;
  EXPECT_EQ(receive(kReset), "sound");
  EXPECT_EQ(receive(kNoAnswer), "socket-semantics");
}

TEST_F(ProgramView, RingBytesThatAreNeverFreedShowAsAFalselyFullRing) {
  self.accepted = 64;
  EXPECT_EQ(send(kWouldBlock, {.dont_wait = true}), "sound");
  self.acknowledged = 1;
  EXPECT_EQ(send(kWouldBlock, {.dont_wait = true}), "ring-bytes");
}

TEST_F(ProgramView, DrainNeedsEveryAcknowledgement) {
  self.accepted = 10;
  self.acknowledged = 9;
  check_drain(judge, ends, {self}, {});
  EXPECT_EQ(verdict(), "clean-end");
  self.acknowledged = 10;
  check_drain(judge, ends, {self}, {});
  EXPECT_EQ(verdict(), "sound");
}

TEST_F(ProgramView, ATimeOutIsNeitherEarlyNorRestarted) {
  EXPECT_EQ(poll({}, 100ms), "sound");
  EXPECT_EQ(poll({}, 99ms), "time-out");
  EXPECT_EQ(poll({}, 110ms), "time-out");
}

TEST_F(ProgramView, PollTellsTheTruth) {
  EXPECT_EQ(poll({.readable = true}, 1ms), "socket-semantics");
  peer_sends(1);
  EXPECT_EQ(poll({.readable = true}, 1ms), "sound");
  EXPECT_EQ(poll({}, 100ms), "socket-semantics");
}

TEST_F(ProgramView, PollReportsAnEndOrAFailureOnlyWithACause) {
  EXPECT_EQ(poll({.input_ended = true}, 1ms), "socket-semantics");
  peer.output_shut = true;
  EXPECT_EQ(poll({.input_ended = true}, 1ms), "sound");
  EXPECT_EQ(poll({.failed = true}, 1ms), "socket-semantics");
  peer.aborted = true;
  EXPECT_EQ(poll({.failed = true}, 1ms), "sound");
}

TEST_F(ProgramView, AShutdownEndsTheWaitsThatItConcerns) {
  self.posted = 1;
  EXPECT_EQ(at_rest(check_may_wait_for_room), "sound");
  self.output_shut = true;
  EXPECT_EQ(at_rest(check_may_wait_for_room), "liveness");
  EXPECT_EQ(at_rest(check_may_wait_for_input, 1), "sound");
  for (bool* is_shut : {&self.input_shut, &peer.output_shut}) {
    *is_shut = true;
    EXPECT_EQ(at_rest(check_may_wait_for_input, 1), "liveness");
    *is_shut = false;
  }
}

TEST_F(ProgramView, BytesAreStrandedUnlessThePeerIsBehind) {
  self.accepted = 10;
  self.posted = 5;
  EXPECT_EQ(at_rest(check_nothing_stranded), "sound");
  EXPECT_EQ(at_rest(check_may_wait_for_room), "sound");
  peer.read = 5;
  EXPECT_EQ(at_rest(check_nothing_stranded), "liveness");
  EXPECT_EQ(at_rest(check_may_wait_for_room), "liveness");
}

TEST_F(ProgramView, AReaderWaitsOnlyForWhatWasNotSent) {
  peer_sends(4);
  EXPECT_EQ(at_rest(check_may_wait_for_input, 5), "sound");
  EXPECT_EQ(at_rest(check_may_wait_for_input, 4), "liveness");
}

TEST_F(ProgramView, APeersDeathMustBeSeenButADeadLinkNeedNot) {
  peer.fate = Fate::kCutOff;
  EXPECT_EQ(at_rest(check_may_wait_for_input, 1), "sound");
  peer.fate = Fate::kKilled;
  EXPECT_EQ(at_rest(check_may_wait_for_input, 1), "liveness");
}

TEST_F(ProgramView, DrainWaitsOnlyForHeldBytes) {
  self.accepted = 2;
  self.posted = 1;
  EXPECT_EQ(at_rest(check_may_wait_to_drain), "sound");
  self.posted = 2;
  EXPECT_EQ(at_rest(check_may_wait_to_drain), "liveness");
}

TEST_F(ProgramView, OneRegionIsALeak) {
  check_nothing_held(judge, {});
  EXPECT_EQ(verdict(), "sound");
  check_nothing_held(judge, {.regions = 1});
  EXPECT_EQ(verdict(), "no-leak");
}

}  // namespace
}  // namespace weir::props
