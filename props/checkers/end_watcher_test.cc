// Two ends are played by hand. Each check of the wire passes the right move, and fails a wrong one.
#include "props/checkers/end_watcher.h"

#include <gtest/gtest.h>

#include <array>
#include <utility>
#include <vector>

#include "props/checkers/completion_queue_watcher.h"
#include "props/checkers/monitor.h"

namespace weir::props {
namespace {

using namespace std::chrono_literals;
using transport::Access;
using transport::Completion;
using transport::CompletionKind;
using transport::CompletionStatus;

constexpr std::uint32_t kUpdate = 4U << 29;
constexpr std::uint32_t kRecall = 5U << 29;
constexpr std::uint32_t kReturn = 3U << 29;
constexpr std::uint32_t kDisconnect = 7U << 29;
constexpr std::uint32_t kShutdown = 7U << 29 | 2;
constexpr std::uint16_t kFirstSequence = 65'534;
constexpr std::uint16_t kCredit = 6;
constexpr std::uint32_t kSendDepth = 4;
constexpr std::uint32_t kReceiveDepth = kCredit + 7;

std::uint64_t address_of(const std::byte* place) { return reinterpret_cast<std::uintptr_t>(place); }

// A send ring of 16 bytes, a receive ring of 64 whose first half is advertised, and two slots.
struct Player final : transport::WorkQueues {
  Player(Findings& findings, const transport::Time& now, bool answers_recall = true)
      : clock([&now] { return now; }),
        host(findings, "host"),
        watcher(findings, "test", clock, intake, kFirstSequence) {
    watcher.created({}, {kSendDepth, kReceiveDepth, 64}, {});
    watcher.registered({send_ring, 1, 0, Access::kLocal});
    watcher.registered({receive_ring, 2, 2, Access::kRemoteWrite});
    watcher.registered({table, 3, 3, Access::kRemoteWrite});
    repost(kReceiveDepth);
    watcher.said_hello({1, kCredit, {address_of(table.data()), 3, 2}, half(0), answers_recall});
  }

  wire::Buffer half(std::size_t which) { return {address_of(&receive_ring.at(32 * which)), 2, 32}; }

  void repost(std::size_t count) { watcher.posting(std::vector<transport::Receive>(count)); }

  template <typename... Request>
  void post_one(const Request&... request) {
    transport::Batch batch(*this, 1, 64);
    batch.add(request...);
    batch.commit().value();
  }

  void complete(transport::RequestId id, CompletionKind kind, std::uint32_t immediate = 0) {
    watcher.polled({id, 0, immediate, CompletionStatus::kSuccess, kind, 0});
  }
  void reap(transport::RequestId id) { complete(id, CompletionKind::kRequest); }
  void hear(std::uint32_t message) { complete(0, CompletionKind::kReceivedWriteWithImm, message); }

  Status post(const transport::Batch& batch) override {
    watcher.posting(batch);
    return {};
  }
  Status post_receives(std::span<const transport::Receive>) override { return {}; }

  Clock clock;
  Judge host;
  IntakeChecker intake{host, {.connection_bytes = 1000, .chunk_bytes = 10, .host_bytes = 5000}};
  std::array<std::byte, 16> send_ring{};
  std::array<std::byte, 64> receive_ring{};
  std::array<std::byte, 32> table{};
  EndWatcher watcher;
};

class Wire : public testing::Test {
 protected:
  Wire() {
    EndWatcher::join(a.watcher, b.watcher);
    a.watcher.heard_hello(b.watcher.hello());
    b.watcher.heard_hello(a.watcher.hello());
  }

  // The name of the invariant that has been broken since the last verdict.
  std::string_view verdict() {
    const auto violation = std::exchange(findings.violation, {});
    return violation ? name_of(violation->invariant) : "sound";
  }

  // `a` sends the next bytes of its stream from that part of its ring, as request `++last`.
  std::string_view send(std::size_t offset, std::uint32_t bytes, bool signalled = true) {
    a.post_one(transport::WriteWithImm{++last, next_place(), bytes, signalled},
               transport::LocalBuffer{a.send_ring.data() + offset, bytes, 1});
    written += bytes;
    return verdict();
  }

  std::string_view send_and_reap(std::uint32_t bytes) {
    const std::string_view result = send(0, bytes);
    a.reap(last);
    return result;
  }

  std::string_view update(std::uint32_t limit) {
    b.post_one(transport::WriteWithImm{0, {}, kUpdate | (limit & 0xffff), false});
    return verdict();
  }

  std::string_view advertise(std::size_t slot, wire::Buffer entry) {
    const transport::RemoteAddress target{address_of(&a.table.at(16 * slot)), 3};
    b.post_one(transport::WriteWithImm{0, target, kUpdate | (kLimit & 0xffff), false},
               transport::Inline{std::as_bytes(std::span(&entry, 1))});
    return verdict();
  }

  std::string_view leave_holding_bytes() {
    a.watcher.ledger().accepted = written + 1;
    a.watcher.left_alone();
    return verdict();
  }

  // Both ends post it and poll it.
  std::string_view say(Player& from, Player& to, std::uint32_t message) {
    from.post_one(transport::WriteWithImm{++last, {}, message, true});
    from.reap(last);
    to.hear(message);
    return verdict();
  }

  // The program of `a` sends a byte, and it is posted or held.
  std::string_view program_sends(bool is_posted) {
    Ledger& ledger = a.watcher.ledger();
    ledger.offered = ledger.accepted + 1;
    a.watcher.send_began(false, a.send_ring.size());
    if (is_posted) send_and_reap(1);
    ++ledger.accepted;
    a.watcher.send_returned();
    return verdict();
  }

  // `b` has a full buffer that its program has not read, and `a` holds a byte more.
  void back_up() {
    for (int i = 0; i < 2; ++i) {
      send_and_reap(16);
      b.hear(16);
    }
    a.watcher.ledger().accepted = a.watcher.ledger().offered = written + 1;
  }

  std::string_view at_rest(Player& player) {
    player.watcher.check_at_rest();
    return verdict();
  }

  transport::RemoteAddress next_place() { return {address_of(b.receive_ring.data()) + written, 2}; }

  static constexpr std::uint32_t kLimit = kFirstSequence + kCredit;

  Findings findings;
  transport::Time now{};
  Player a{findings, now};
  Player b{findings, now};
  transport::RequestId last = 0;
  std::uint64_t written = 0;
};

TEST_F(Wire, DataNeedsCreditAcrossTheWrap) {
  for (int i = 0; i < kCredit; ++i) ASSERT_EQ(send_and_reap(1), "sound");
  EXPECT_TRUE(findings.reached(Rare::kCounterWrap));
  a.hear(kUpdate | ((kLimit + 1) & 0xffff));
  EXPECT_EQ(send_and_reap(1), "sound");
  EXPECT_EQ(send_and_reap(1), "credit-conservation");
}

TEST_F(Wire, CreditNeedsPostedReceives) {
  EXPECT_EQ(update(kFirstSequence + kReceiveDepth), "sound");
  EXPECT_EQ(update(kFirstSequence + kReceiveDepth + 1), "credit-conservation");
}

TEST_F(Wire, ALimitIsNeverLowered) {
  EXPECT_EQ(update(kLimit), "sound");
  EXPECT_EQ(update(kLimit - 1), "credit-conservation");
}

TEST_F(Wire, ASendSlotIsNotUsedTwice) {
  for (std::size_t i = 0; i < kSendDepth; ++i) ASSERT_EQ(send(i, 1), "sound");
  EXPECT_EQ(send(kSendDepth, 1), "queue-slots");
}

TEST_F(Wire, AQueueFullOfUnsignalledRequestsIsStuck) {
  for (std::size_t i = 1; i < kSendDepth; ++i) ASSERT_EQ(send(i, 1, false), "sound");
  EXPECT_EQ(send(kSendDepth, 1, false), "queue-slots");
}

TEST_F(Wire, OneReceiveTooManyCouldOverrunTheCompletionQueue) {
  a.hear(kUpdate | (kLimit & 0xffff));
  a.repost(1);
  EXPECT_EQ(verdict(), "sound");
  a.repost(1);
  EXPECT_EQ(verdict(), "completion-queue-room");
}

TEST_F(Wire, AScatterEntryEndsWithItsRegion) {
  EXPECT_EQ(send(10, 6), "sound");
  a.reap(last);
  EXPECT_EQ(send(10, 7), "scatter-entry");
}

TEST_F(Wire, RingBytesAreUsedAgainOnlyOnceReaped) {
  ASSERT_EQ(send(0, 4), "sound");
  ASSERT_EQ(send(4, 12), "sound");
  a.reap(1);
  EXPECT_EQ(send(0, 4), "sound");
  EXPECT_EQ(send(4, 1), "ring-bytes");
}

TEST_F(Wire, ABufferIsLeftAloneUntilALaterRequestIsReaped) {
  ASSERT_EQ(send(0, 4, false), "sound");
  ASSERT_EQ(send(4, 4), "sound");
  a.send_ring[3] = std::byte{1};
  a.reap(last);
  EXPECT_EQ(verdict(), "stable-buffer");
}

TEST_F(Wire, ARegionInUseIsNotFreed) {
  ASSERT_EQ(send(0, 4), "sound");
  a.watcher.deregistered({a.table, 3, 3, Access::kRemoteWrite});
  EXPECT_EQ(verdict(), "sound");
  a.watcher.deregistered({a.send_ring, 1, 0, Access::kLocal});
  EXPECT_EQ(verdict(), "stable-buffer");
}

TEST_F(Wire, ARegionIsFreedBetweenTheDisconnectAndItsQueuePairsEnd) {
  ASSERT_EQ(send(0, 4), "sound");
  a.watcher.disconnected();
  a.watcher.deregistered({a.send_ring, 1, 0, Access::kLocal});
  EXPECT_EQ(verdict(), "sound");
  a.watcher.destroyed();
  a.watcher.deregistered({a.table, 3, 3, Access::kRemoteWrite});
  EXPECT_EQ(verdict(), "transport-contract");
}

TEST_F(Wire, NothingIsWrittenOnceEveryBufferIsFull) {
  ASSERT_EQ(send_and_reap(16), "sound");
  ASSERT_EQ(send_and_reap(16), "sound");
  EXPECT_EQ(send_and_reap(1), "advertised-buffer");
}

TEST_F(Wire, WritesStayWithinAnAdvertisedBuffer) {
  ASSERT_EQ(send_and_reap(16), "sound");
  ASSERT_EQ(send_and_reap(15), "sound");
  ASSERT_EQ(advertise(1, b.half(1)), "sound");
  EXPECT_EQ(send_and_reap(2), "advertised-buffer");
}

TEST_F(Wire, AnAdvertisedBufferIsFreedOnlyOnceFull) {
  b.hear(31);
  b.watcher.deregistered({b.receive_ring, 2, 2, Access::kRemoteWrite});
  EXPECT_EQ(verdict(), "advertised-buffer");
  b.hear(1);
  b.watcher.deregistered({b.receive_ring, 2, 2, Access::kRemoteWrite});
  EXPECT_EQ(verdict(), "sound");
}

TEST_F(Wire, WritesLeaveNoGap) {
  ++written;
  EXPECT_EQ(send(0, 1), "advertised-buffer");
}

TEST_F(Wire, OnlyWritableMemoryIsAdvertised) {
  wire::Buffer entry = b.half(1);
  ++entry.length;
  EXPECT_EQ(advertise(1, entry), "advertised-buffer");
}

TEST_F(Wire, EntriesGoToTheNextSlot) { EXPECT_EQ(advertise(0, b.half(1)), "advertised-buffer"); }

TEST_F(Wire, ASlotIsRewrittenOnlyOnceItsBufferIsFull) {
  ASSERT_EQ(advertise(1, b.half(1)), "sound");
  b.hear(32);
  EXPECT_EQ(advertise(0, b.half(0)), "sound");
  b.hear(31);
  EXPECT_EQ(advertise(1, b.half(1)), "advertised-buffer");
}

TEST_F(Wire, DataCountsTheBytesWritten) {
  a.post_one(transport::WriteWithImm{1, next_place(), 5, true},
             transport::LocalBuffer{a.send_ring.data(), 4, 1});
  EXPECT_EQ(verdict(), "wire-format");
}

TEST_F(Wire, PrivateDataOffersCredit) {
  wire::Hello hello = a.watcher.hello();
  hello.credit = 0;
  a.watcher.said_hello(hello);
  EXPECT_EQ(verdict(), "wire-format");
}

TEST_F(Wire, AnUnknownMessageOrPartOfAnEntryIsMalformed) {
  a.post_one(transport::WriteWithImm{++last, {}, kShutdown + 1, true});
  EXPECT_EQ(verdict(), "wire-format");
  b.post_one(transport::Write{1, {address_of(&a.table.at(16)), 3}, true},
             transport::LocalBuffer{b.send_ring.data(), 15, 1});
  EXPECT_EQ(verdict(), "wire-format");
}

TEST_F(Wire, MessagesAreSendsOnIwarpAndOnlyThere) {
  const std::uint32_t word = kUpdate | (kLimit & 0xffff);
  const auto send_word = [&] {
    b.post_one(transport::Send{}, transport::Inline{std::as_bytes(std::span(&word, 1))});
    return verdict();
  };
  EXPECT_EQ(send_word(), "wire-format");
  b.watcher.created({}, {kSendDepth, kReceiveDepth, 64}, {.is_iwarp = true});
  EXPECT_EQ(send_word(), "sound");
  EXPECT_EQ(update(kLimit), "wire-format");
}

TEST_F(Wire, OnlyWhatWasPostedCompletes) {
  a.reap(1);
  EXPECT_EQ(verdict(), "transport-contract");
  for (std::size_t i = 0; i < kReceiveDepth; ++i) a.hear(kUpdate | (kLimit & 0xffff));
  EXPECT_EQ(verdict(), "sound");
  a.hear(kUpdate | (kLimit & 0xffff));
  EXPECT_EQ(verdict(), "transport-contract");
}

TEST_F(Wire, NoDataFollowsShutdown) {
  a.post_one(transport::WriteWithImm{++last, {}, kShutdown, true});
  EXPECT_EQ(verdict(), "sound");
  EXPECT_EQ(send(0, 1), "clean-end");
}

TEST_F(Wire, RequestsCompleteInOrder) {
  ASSERT_EQ(send(0, 1), "sound");
  ASSERT_EQ(send(1, 1), "sound");
  a.reap(2);
  EXPECT_EQ(verdict(), "transport-contract");
}

TEST_F(Wire, HeldBytesNeedAnArmedQueue) {
  a.watcher.wake().armed();
  ASSERT_EQ(send(0, 1), "sound");
  EXPECT_EQ(leave_holding_bytes(), "sound");
  a.watcher.wake().event_taken();
  EXPECT_EQ(leave_holding_bytes(), "held-bytes-wake");
}

TEST_F(Wire, HeldBytesNeedACompletionToCome) {
  a.watcher.wake().armed();
  a.watcher.wake().polled_until_empty();
  ASSERT_EQ(send(0, 1, false), "sound");
  EXPECT_EQ(leave_holding_bytes(), "held-bytes-wake");
  ASSERT_EQ(send(1, 1, false), "sound");
  ASSERT_EQ(send(2, 1, false), "sound");
  EXPECT_EQ(leave_holding_bytes(), "sound") << "half of its credit is used, so more will come";
}

TEST_F(Wire, ArmingAfterThePostNeedsAnotherPoll) {
  ASSERT_EQ(send(0, 1), "sound");
  a.watcher.wake().armed();
  EXPECT_EQ(leave_holding_bytes(), "held-bytes-wake");
  a.watcher.wake().polled_until_empty();
  EXPECT_EQ(leave_holding_bytes(), "sound");
}

TEST_F(Wire, ACompletionThatAnotherTaskPolledHasItsEventToCome) {
  ASSERT_EQ(send(0, 1), "sound");
  a.watcher.wake().armed();
  a.watcher.wake().polled_until_empty();
  a.reap(last);
  EXPECT_EQ(leave_holding_bytes(), "sound");
  a.watcher.wake().event_taken();
  a.watcher.wake().armed();
  a.watcher.wake().polled_until_empty();
  EXPECT_EQ(leave_holding_bytes(), "held-bytes-wake") << "the event went to another connection";
}

TEST_F(Wire, EveryRequestIsSignalledWhereFlushesAreInexact) {
  a.watcher.created({}, {kSendDepth, kReceiveDepth, 64}, {.flushes_exactly = false});
  EXPECT_EQ(send(0, 1), "sound");
  EXPECT_EQ(send(1, 1, false), "transport-contract");
}

TEST_F(Wire, ABufferDoesNotOverlapTheTable) {
  EXPECT_EQ(advertise(1, {address_of(&b.table.at(31)), 3, 1}), "advertised-buffer");
}

TEST_F(Wire, AGrantedRecallStartsAgainFromTheFirstBuffer) {
  ASSERT_EQ(send_and_reap(5), "sound");
  b.hear(5);
  ASSERT_EQ(say(b, a, kRecall | 27), "sound");
  ASSERT_EQ(say(a, b, kReturn | 1), "sound");
  written = 0;
  EXPECT_EQ(send_and_reap(1), "sound");
  written = 5;
  EXPECT_EQ(send_and_reap(1), "advertised-buffer");
}

TEST_F(Wire, ARecallThatCrossesDataIsDeclined) {
  ASSERT_EQ(say(b, a, kRecall | 32), "sound");
  ASSERT_EQ(send_and_reap(5), "sound");
  EXPECT_EQ(say(a, b, kReturn | 1), "advertised-buffer");
}

TEST_F(Wire, NothingIsAdvertisedOrRecalledBeforeTheReply) {
  EXPECT_EQ(say(a, b, kReturn), "wire-format");
  ASSERT_EQ(say(b, a, kRecall | 32), "sound");
  EXPECT_EQ(advertise(1, b.half(1)), "advertised-buffer");
  EXPECT_EQ(say(b, a, kRecall | 64), "wire-format");
}

TEST_F(Wire, OnlyAPeerThatAnnouncedItIsSentARecall) {
  Player old{findings, now, false};
  EndWatcher::join(old.watcher, b.watcher);
  EXPECT_EQ(say(b, old, kRecall | 32), "wire-format");
}

TEST_F(Wire, AnIdleEndIsBackAtItsFirstSize) {
  a.watcher.ledger().receive_buffer_bytes = 0;
  EXPECT_EQ(at_rest(a), "sound");
  const std::array<std::byte, 100> grown{};
  a.watcher.registered({grown, 4, 4, Access::kRemoteWrite});
  EXPECT_EQ(at_rest(a), "idle-size");
  a.watcher.deregistered({grown, 4, 4, Access::kRemoteWrite});
  EXPECT_EQ(at_rest(a), "sound");
}

TEST_F(Wire, ASpareReceiveIsPutBack) {
  a.hear(kUpdate | (kLimit & 0xffff));
  EXPECT_EQ(at_rest(a), "data-finds-receive");
  a.repost(1);
  EXPECT_EQ(at_rest(a), "sound");
}

TEST_F(Wire, CreditComesBackThoughNothingIsRead) {
  ASSERT_EQ(send_and_reap(1), "sound");
  a.watcher.ledger().accepted = a.watcher.ledger().offered = 2;
  EXPECT_EQ(at_rest(b), "intake");
}

TEST_F(Wire, FullBuffersAreTakenInUnlessTheirSizeIsSetOrTheBudgetSpent) {
  back_up();
  b.watcher.ledger().receive_buffer_bytes = 32;
  EXPECT_EQ(at_rest(b), "sound");
  b.watcher.ledger().receive_buffer_bytes = 0;
  EXPECT_EQ(at_rest(b), "intake");
  b.intake.allocated(5000);
  EXPECT_EQ(at_rest(b), "sound");
}

TEST_F(Wire, IntakeKeepsWithinItsLimits) {
  b.watcher.ledger().receive_buffer_bytes = 0;
  b.hear(1000 + 64 + 32);
  EXPECT_EQ(verdict(), "sound");
  b.hear(1);
  EXPECT_EQ(verdict(), "intake-limit");
  b.intake.allocated(5001);
  EXPECT_EQ(verdict(), "intake-limit");
  a.watcher.ledger().receive_buffer_bytes = 64;
  a.hear(65);
  EXPECT_EQ(verdict(), "intake-limit");
}

TEST_F(Wire, ACloseWithBytesUnreadResets) {
  b.hear(1);
  b.watcher.closing();
  EXPECT_EQ(say(b, a, kDisconnect), "clean-end");
  ASSERT_EQ(say(b, a, kDisconnect | 0x100), "sound");
  EXPECT_EQ(say(b, a, kDisconnect), "sound");
}

class Drain : public Wire {
 protected:
  Drain() {
    send_and_reap(1);
    a.watcher.ledger().accepted = 10;
    a.watcher.closing();
  }

  std::string_view give_up_after(transport::Duration time) {
    now += time;
    a.watcher.disconnected();
    return verdict();
  }
};

TEST_F(Drain, ItEndsAfterTwoIdleMinutes) { EXPECT_EQ(give_up_after(120s), "sound"); }
TEST_F(Drain, ItDoesNotEndSooner) { EXPECT_EQ(give_up_after(119s), "patient-drain"); }
TEST_F(Drain, ItDoesNotEndMuchLater) { EXPECT_EQ(give_up_after(150s), "patient-drain"); }
TEST_F(Drain, ItDoesNotWaitForEver) { EXPECT_EQ(at_rest(a), "patient-drain"); }

TEST_F(Drain, NothingLingersOnceDisconnected) {
  ASSERT_EQ(give_up_after(120s), "sound");
  now += 60s;
  a.watcher.destroyed();
  EXPECT_EQ(verdict(), "patient-drain");
}

TEST_F(Drain, EachByteThatMovesStartsTheWaitAfresh) {
  now += 100s;
  ASSERT_EQ(send_and_reap(1), "sound");
  EXPECT_EQ(give_up_after(100s), "patient-drain");
}

TEST_F(Wire, ASendAfterSilenceIsPostedBeforeItReturns) {
  EXPECT_EQ(program_sends(true), "sound");
  EXPECT_EQ(program_sends(false), "prompt-burst");
}

TEST_F(Wire, ASendThatLacksRoomMayBeHeld) {
  back_up();
  EXPECT_EQ(program_sends(false), "sound");
}

TEST(Burst, OnlyItsFirstSendsArePrompt) {
  Findings findings;
  Judge judge(findings, "test");
  BurstChecker burst(judge);
  const auto holds = [&](transport::Time now, std::uint64_t held_bytes) {
    burst.send_began(now, false, true);
    burst.send_returned(now, held_bytes, true);
    return !std::exchange(findings.violation, {});
  };
  for (int i = 0; i < 31; ++i) ASSERT_TRUE(holds(1s, 0));
  EXPECT_FALSE(holds(1s, 1));
  EXPECT_TRUE(holds(1s + 999us, 1));
  EXPECT_FALSE(holds(1s + 1999us, 1));
}

TEST(Idle, TheProgressTaskWakesSeldomForAnAbsentProgramAndSoonStops) {
  const auto wakes_allowed = [](transport::Duration period, bool has_traffic) {
    Findings findings;
    Judge judge(findings, "test");
    IdleChecker idle(judge);
    int wakes = 0;
    for (; wakes < 1000 && !findings.violation; ++wakes) {
      if (has_traffic) idle.traffic();
      idle.woke(wakes * period, 1);
    }
    return wakes;
  };
  EXPECT_EQ(wakes_allowed(10ms, true), 1000);
  EXPECT_LT(wakes_allowed(1ms, true), 30);
  EXPECT_LT(wakes_allowed(10ms, false), 30);
}

class SharedQueue : public Wire {
 protected:
  static constexpr transport::QueueSizes kSizes{kSendDepth, kReceiveDepth, 64};

  std::string_view poll(std::uint32_t number) {
    const Completion update{0,
                            0,
                            kUpdate | (kLimit & 0xffff),
                            CompletionStatus::kSuccess,
                            CompletionKind::kReceivedWriteWithImm,
                            number};
    queue.polling();
    queue.polled({&update, 1}, true);
    return verdict();
  }

  CompletionQueueWatcher queue{findings, "queue", 2 * (kSendDepth + kReceiveDepth) - 1};
};

TEST_F(SharedQueue, ItHasRoomForEveryMember) {
  queue.joined(a.watcher, 1, kSizes);
  EXPECT_EQ(verdict(), "sound");
  queue.joined(b.watcher, 2, kSizes);
  EXPECT_EQ(verdict(), "completion-queue-room");
}

TEST_F(SharedQueue, ItOutlivesItsMembers) {
  queue.joined(a.watcher, 1, kSizes);
  queue.destroyed();
  EXPECT_EQ(verdict(), "transport-contract");
}

TEST_F(SharedQueue, ItIsEmptiedBeforeANumberIsUsedAgain) {
  queue.joined(a.watcher, 1, kSizes);
  queue.left(a.watcher);
  queue.joined(b.watcher, 1, kSizes);
  EXPECT_EQ(poll(1), "right-connection");
  EXPECT_EQ(poll(1), "sound");
  EXPECT_EQ(a.watcher.completions(), 0U);
}

TEST(NotReady, OnlyMessagesWithoutCreditMayMeetIt) {
  Monitor monitor([] { return transport::Time{}; });
  monitor.message_not_ready(kUpdate, {});
  EXPECT_FALSE(monitor.findings().violation);
  const std::uint32_t data_on_iwarp = 12;
  monitor.message_not_ready(std::nullopt, std::as_bytes(std::span(&data_on_iwarp, 1)));
  ASSERT_TRUE(monitor.findings().violation);
  EXPECT_EQ(monitor.findings().violation->invariant, Invariant::kDataFindsReceive);
}

}  // namespace
}  // namespace weir::props
