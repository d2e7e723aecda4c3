// What a Stream posts, and when, against a queue pair that does only what the test says.
#include "core/protocol/stream.h"

#include <gtest/gtest.h>

#include <deque>
#include <string>
#include <vector>

#include "core/protocol/shared_ring_test.h"
#include "core/transport/errors.h"

namespace weir::protocol {
namespace {

using transport::Completion;
using transport::CompletionKind;
using transport::CompletionStatus;

struct Posted {
  transport::RequestId id;
  Message message;
  std::string bytes;
  bool is_inline;
  bool signalled;
};

class ScriptedQueues final : public transport::WorkQueues, public transport::Completions {
 public:
  Status post(const transport::Batch& batch) override {
    calls += 'P';
    batch.for_each([this](const auto& verb, const transport::Payload& payload) {
      Message message{Opcode::kIgnored, 0};
      if constexpr (requires { verb.immediate; }) message = Message::decode(verb.immediate);
      const std::string bytes(reinterpret_cast<const char*>(payload.data), payload.length);
      posted.push_back({verb.id, message, bytes, payload.is_inline, verb.signalled});
    });
    return device;
  }

  Status post_receives(std::span<const transport::Receive>) override {
    calls += 'R';
    return device;
  }

  Result<std::size_t> poll(std::span<Completion> out) override {
    calls += 'p';
    if (!device) return device.error();
    std::size_t count = 0;
    for (; count < out.size() && !completions.empty(); completions.pop_front()) {
      out[count++] = completions.front();
    }
    return count;
  }

  Status arm() override {
    calls += 'a';
    return device;
  }

  std::string calls;  // A letter for each: Post, Receives, poll, arm.
  std::vector<Posted> posted;
  std::deque<Completion> completions;
  Status device;
};

class StreamTest : public testing::Test {
 protected:
  static constexpr std::uint32_t kRingBytes = 400;

  void start(std::uint16_t credit = 100, std::uint32_t peer_bytes = 100'000,
             bool answers_recalls = false) {
    ASSERT_TRUE(stream_.open());
    stream_.meet(
        {std::endian::native, credit, {0x1000, 1, 2}, {0x2000, 2, peer_bytes}, 0, answers_recalls});
    stream_.start();
    ASSERT_EQ(queues_.posted.at(0).bytes.size(), Entry::kBytes);  // The second buffer.
    forget();
  }

  void forget() {
    queues_.calls.clear();
    queues_.posted.clear();
  }

  Status send(const std::string& text) {
    const auto bytes = std::as_bytes(std::span(text));
    Source source({&bytes, 1});
    const Status status = stream_.send(source);
    stream_.settle();
    return status;
  }

  void send_each(const std::string& letters) {
    for (const char letter : letters) ASSERT_TRUE(send({letter}));
  }

  std::size_t receive(std::size_t most) {
    std::vector<std::byte> buffer(most);
    const std::span<std::byte> bytes = buffer;
    Sink sink({&bytes, 1});
    stream_.receive(sink);
    return sink.done();
  }

  void arrive(Opcode opcode, std::uint32_t value, std::uint32_t length = 0) {
    queues_.completions.push_back({receive_id(0), length, Message{opcode, value}.encode(),
                                   CompletionStatus::kSuccess,
                                   CompletionKind::kReceivedWriteWithImm, 0});
  }
  void arrive(Control control) { arrive(Opcode::kControl, static_cast<std::uint32_t>(control)); }

  // The kind is wrong on purpose: a failed completion's is undefined.
  void complete(const Posted& request, CompletionStatus status = CompletionStatus::kSuccess) {
    const bool failed = status != CompletionStatus::kSuccess;
    queues_.completions.push_back(
        {request.id, 0, 0, status,
         failed ? CompletionKind::kReceivedWriteWithImm : CompletionKind::kRequest, 0});
  }

  std::vector<Control> controls() const {
    std::vector<Control> found;
    for (const Posted& request : queues_.posted) {
      if (request.message.opcode != Opcode::kControl) continue;
      found.push_back(static_cast<Control>(request.message.value));
    }
    return found;
  }

  std::errc error() const { return stream_.status().error().code(); }

  ScriptedQueues queues_;
  Counters counters_;
  struct Meter final : CopyMeter {
    void copied(std::size_t /*bytes*/) override {
      if (calls != nullptr) *calls += 'c';
    }
    std::string* calls = nullptr;
  } meter_;
  std::array<std::byte, kRingBytes> send_ring_{};
  std::array<std::byte, 20> receive_ring_{};
  std::array<std::byte, PeerBuffers::kTableBytes> table_{};
  Stream stream_{{.queues = &queues_,
                  .completions = &queues_,
                  .counters = &counters_,
                  .framing = {false, 64, {}},
                  .inline_data_bytes = 32,
                  .send_depth = 32,
                  .grant = 8,
                  .send_ring = {send_ring_.data(), kRingBytes, 3},
                  .receive_words = {},
                  .receive_ring = {receive_ring_, 4},
                  .table = {table_, 5},
                  .meter = &meter_}};
};

TEST_F(StreamTest, ASmallSendIsOneInlineUnsignalledPostAndNothingElse) {
  start();
  ASSERT_TRUE(send("ping"));
  EXPECT_EQ(queues_.calls, "P");
  EXPECT_EQ(queues_.posted.at(0).bytes, "ping");
  EXPECT_TRUE(queues_.posted.at(0).is_inline);
  EXPECT_FALSE(queues_.posted.at(0).signalled);
}

TEST_F(StreamTest, ACopyIsMeteredBeforeWhatDependsOnItIsPosted) {
  start();
  meter_.calls = &queues_.calls;
  ASSERT_TRUE(send("ping"));
  ASSERT_TRUE(send(std::string(100, 'a')));
  arrive(Opcode::kData, 10);
  ASSERT_EQ(receive(10), 10U);
  EXPECT_EQ(queues_.calls, "cPcPpcRP");
}

TEST_F(StreamTest, RepliesInAPingPongNeverGatherOrArm) {
  start();
  for (int round = 0; round < 3; ++round) {
    send_each("hb");
    arrive(Opcode::kData, 1);
    ASSERT_EQ(receive(1), 1U);
  }
  EXPECT_EQ(queues_.calls, "PPpPPpPPp");
}

TEST_F(StreamTest, ABurstArmsBeforeItPostsAndThenGathersUntilTheWakeUp) {
  start();
  send_each("abcdef");
  EXPECT_EQ(queues_.calls, "PPaP");
  EXPECT_TRUE(queues_.posted.back().signalled);

  complete(queues_.posted.back());
  stream_.on_wakeup();
  EXPECT_EQ(queues_.posted.back().bytes, "def");
}

TEST_F(StreamTest, ABurstThatOutlastsItsWakeUpIsLookedAtUntilItIsQuiet) {
  start();
  send_each("abc");
  complete(queues_.posted.back());
  stream_.on_wakeup();
  ASSERT_TRUE(stream_.expects_look());
  forget();

  send_each("de");
  EXPECT_EQ(queues_.calls, "");
  stream_.on_look();
  EXPECT_EQ(queues_.posted.at(0).bytes, "de");
  ASSERT_TRUE(stream_.expects_look());

  stream_.on_look();
  EXPECT_FALSE(stream_.expects_look());
  send_each("f");
  EXPECT_EQ(queues_.posted.at(1).bytes, "f");
}

TEST_F(StreamTest, ABurstThatHasFilledTheRingReapsAndGoesOnGathering) {
  start();
  send_each(std::string(3 + kRingBytes, 'x'));
  ASSERT_EQ(stream_.unsent(), kRingBytes);
  ASSERT_FALSE(stream_.holds_bytes());
  complete(queues_.posted.back());
  forget();

  send_each("abc");
  EXPECT_EQ(queues_.calls, "p");
  EXPECT_EQ(stream_.unsent(), 3U);
}

TEST_F(StreamTest, AReplyGoesAtOnceBetweenLooksAndPairsKeepNoneGoing) {
  start();
  send_each("abc");
  stream_.on_wakeup();
  receive(1);
  forget();
  send_each("hb");
  ASSERT_EQ(queues_.posted.size(), 1U);
  stream_.on_look();
  EXPECT_EQ(queues_.posted.at(1).bytes, "b");
  EXPECT_FALSE(stream_.expects_look());
}

TEST_F(StreamTest, ABurstThatEndedBeforeItsWakeUpNeedsNoLook) {
  start();
  send_each("abcd");
  receive(1);
  stream_.on_wakeup();
  EXPECT_FALSE(stream_.expects_look());
}

TEST_F(StreamTest, NothingIsGatheredOnceThePeerHasLeft) {
  start();
  send_each("abc");
  arrive(Control::kDisconnect);
  stream_.on_wakeup();
  const std::array<std::byte, 1> byte{};
  EXPECT_FALSE(stream_.try_to_gather(byte));
  EXPECT_FALSE(stream_.try_to_send_alone(byte));
}

TEST_F(StreamTest, ReceivingFlushesGatheredBytesFirst) {
  start();
  send_each("abcde");
  forget();
  receive(1);
  EXPECT_EQ(queues_.calls, "Pp");
  EXPECT_EQ(queues_.posted.at(0).bytes, "de");
}

TEST_F(StreamTest, ATransferIsCutAtTheRingsEnd) {
  start();
  ASSERT_TRUE(send(std::string(350, 'a')));
  complete(queues_.posted.at(0));
  stream_.progress();
  forget();
  ASSERT_TRUE(send(std::string(50, 'b') + std::string(200, 'c')));
  EXPECT_EQ(queues_.calls, "P");
  EXPECT_EQ(queues_.posted.at(0).bytes, std::string(50, 'b'));
  EXPECT_EQ(queues_.posted.at(1).bytes, std::string(200, 'c'));
  EXPECT_EQ(counters_.send_ring_wraps, 1U);
}

TEST_F(StreamTest, BytesThatWaitForCreditArmAndThenPoll) {
  start(1);
  send_each("ab");
  EXPECT_EQ(queues_.calls, "Ppap");
  EXPECT_EQ(counters_.credit_stalls, 1U);

  arrive(Opcode::kUpdate, 0x1'0002);  // rsockets leaves bit 16 set.
  stream_.on_wakeup();
  EXPECT_EQ(queues_.posted.back().bytes, "b");
}

TEST_F(StreamTest, CreditIsReturnedWithNoneInHandAndAfterItsReceivesAreBack) {
  start(1);
  send_each("ab");
  stream_.shut_down();
  forget();
  for (int i = 0; i < 4; ++i) arrive(Opcode::kData, 1);
  stream_.on_wakeup();
  EXPECT_EQ(queues_.calls, "pRP");
  EXPECT_EQ(queues_.posted.at(0).message.opcode, Opcode::kUpdate);
  EXPECT_EQ(queues_.posted.at(0).message.value, 12U);
}

TEST_F(StreamTest, AnEntryIsTakenOnlyWithItsOwnUpdate) {
  start(100, 1);
  send_each("ab");
  std::ranges::copy(Entry{0x3000, 2, 9}.encode(std::endian::native), &table_[Entry::kBytes]);
  arrive(Opcode::kUpdate, 100, 0);
  stream_.progress();
  EXPECT_EQ(queues_.posted.size(), 1U);
  arrive(Opcode::kUpdate, 100, Entry::kBytes);
  stream_.progress();
  EXPECT_EQ(queues_.posted.size(), 2U);
}

TEST_F(StreamTest, AViolationResetsButLeavesEarlierBytesReadable) {
  start();
  arrive(Opcode::kData, 4);
  arrive(Opcode::kData, 7);
  arrive(Control::kShutdown);
  EXPECT_EQ(receive(20), 4U);
  EXPECT_EQ(error(), std::errc::protocol_error);
  EXPECT_FALSE(stream_.input_ended());
  EXPECT_EQ(controls(), (std::vector{Control::kReset, Control::kDisconnect}));

  EXPECT_FALSE(stream_.wants_disconnect());
  complete(queues_.posted.back());
  stream_.progress();
  EXPECT_TRUE(stream_.wants_disconnect());
}

TEST_F(StreamTest, ClosingWithUnreadBytesResetsAheadOfWhatIsHeld) {
  start(1);
  send_each("ab");
  arrive(Opcode::kData, 1);
  stream_.close();
  EXPECT_EQ(controls(), std::vector{Control::kReset});
  arrive(Opcode::kUpdate, 2);
  stream_.progress();
  EXPECT_EQ(queues_.posted.at(2).bytes, "b");
  EXPECT_EQ(controls().back(), Control::kDisconnect);
}

TEST_F(StreamTest, ItTakesOneSendToLearnThatThePeerHasClosed) {
  start();
  arrive(Control::kDisconnect);
  stream_.progress();
  EXPECT_TRUE(send("a"));
  EXPECT_EQ(send("b").error().code(), std::errc::broken_pipe);
  EXPECT_TRUE(queues_.posted.empty());
  EXPECT_FALSE(stream_.confirm_delivery().value());
}

TEST_F(StreamTest, AnOrderlyEndCountsEvenBehindAFailedRequest) {
  start();
  send_each("a");
  complete(queues_.posted.at(0), CompletionStatus::kRetriesExceeded);
  stream_.progress();
  ASSERT_TRUE(stream_.wants_disconnect());
  arrive(Opcode::kData, 3);
  arrive(Control::kDisconnect);
  stream_.on_disconnected();
  EXPECT_EQ(receive(20), 3U);
  EXPECT_TRUE(stream_.input_ended());
  EXPECT_FALSE(stream_.confirm_delivery().value());
}

TEST_F(StreamTest, AProbeThatIsNotAnsweredEndsAnIdleStream) {
  start();
  stream_.probe();
  complete(queues_.posted.at(0), CompletionStatus::kRetriesExceeded);
  stream_.progress();
  ASSERT_TRUE(stream_.wants_disconnect());
  stream_.on_disconnected();
  EXPECT_EQ(stream_.status().error().code(), std::errc::timed_out);
}

TEST_F(StreamTest, ABareDisconnectIsAReset) {
  start();
  stream_.on_disconnected();
  EXPECT_EQ(error(), std::errc::connection_reset);
  EXPECT_FALSE(stream_.input_ended());
}

TEST_F(StreamTest, AFlushedProbeShowsThatAllBeforeItWasAcknowledged) {
  start();
  send_each("a");
  stream_.on_disconnected();
  EXPECT_FALSE(stream_.confirm_delivery().has_value());
  complete(queues_.posted.at(1), CompletionStatus::kFlushed);
  EXPECT_TRUE(stream_.confirm_delivery().value());
}

TEST_F(StreamTest, ADeviceThatFailsEndsTheStreamWithItsError) {
  start();
  queues_.device = transport::kDeviceFailed;
  send_each("a");
  stream_.watch();
  ASSERT_TRUE(stream_.wants_disconnect());
  stream_.on_disconnected();
  EXPECT_EQ(error(), std::errc::network_down);
  EXPECT_FALSE(stream_.confirm_delivery().value());
}

TEST_F(StreamTest, PromptSendsGoOneByOneAndThenGatheringResumes) {
  start();
  send_each("ab");
  stream_.send_promptly(5);
  send_each("cdefg");
  EXPECT_EQ(queues_.calls, "PPPPPPP");
  send_each("hijk");
  EXPECT_EQ(stream_.held(), 3U);
}

TEST_F(StreamTest, OnlyAPeerThatAnnouncedItIsAskedForItsBuffers) {
  start();
  stream_.recall_buffers();
  EXPECT_TRUE(queues_.posted.empty());
}

class RecallTest : public StreamTest {
 protected:
  RecallTest() { start(100, 50, true); }

  std::uint32_t take_posted(Opcode opcode) {
    const std::vector<Posted> posted = std::exchange(queues_.posted, {});
    EXPECT_EQ(posted.size(), 1U);
    EXPECT_EQ(posted.at(0).message.opcode, opcode);
    return posted.at(0).message.value;
  }

  void deliver(Opcode opcode, std::uint32_t value) {
    arrive(opcode, value);
    stream_.catch_up();
  }
};

TEST_F(RecallTest, ARecallNamesTheRoomAndAReturnRestartsTheRing) {
  deliver(Opcode::kData, 3);
  stream_.recall_buffers();
  EXPECT_TRUE(queues_.posted.empty());  // Bytes are unread.
  EXPECT_EQ(receive(3), 3U);
  stream_.recall_buffers();
  EXPECT_EQ(take_posted(Opcode::kRecall), 17U);
  deliver(Opcode::kReturn, 1);
  take_posted(Opcode::kUpdate);
  deliver(Opcode::kData, 10);
  EXPECT_EQ(receive(20), 10U);
}

TEST_F(RecallTest, NothingIsAdvertisedUntilARefusalHasCome) {
  stream_.recall_buffers();
  take_posted(Opcode::kRecall);
  deliver(Opcode::kData, 10);
  EXPECT_EQ(receive(10), 10U);
  EXPECT_TRUE(queues_.posted.empty());
  deliver(Opcode::kReturn, 0);
  take_posted(Opcode::kUpdate);
}

TEST_F(RecallTest, BuffersAreGivenBackOnlyIfNoByteIsOnItsWay) {
  ASSERT_TRUE(send("12345"));
  forget();
  deliver(Opcode::kRecall, 50);
  EXPECT_EQ(take_posted(Opcode::kReturn), 0U);
  deliver(Opcode::kRecall, 45);
  EXPECT_EQ(take_posted(Opcode::kReturn), 1U);
  ASSERT_TRUE(send(std::string(50, 'x')));
  EXPECT_EQ(take_posted(Opcode::kData), 50U);
}

TEST_F(RecallTest, AReturnOfBuffersThatWereWrittenToIsAViolation) {
  stream_.recall_buffers();
  deliver(Opcode::kData, 1);
  deliver(Opcode::kReturn, 1);
  EXPECT_EQ(error(), std::errc::protocol_error);
  EXPECT_EQ(receive(5), 1U);
}

TEST_F(RecallTest, SoIsAReturnThatNobodyAskedFor) {
  deliver(Opcode::kReturn, 0);
  EXPECT_EQ(error(), std::errc::protocol_error);
}

// The stream has the near rings, and the test plays the peer with the far ones.
class WriteThroughTest : public StreamTest {
 protected:
  WriteThroughTest() {
    stream_ = Stream({.queues = &queues_,
                      .completions = &queues_,
                      .counters = &counters_,
                      .framing = {false, 64, {}},
                      .send_depth = 32,
                      .grant = 1,
                      .receive_words = {},
                      .table = {table_, 5},
                      .shared_region = {0x1000, 1, 8}});
    stream_.meet(stream_.open().value(), &rings_.near);
    stream_.start();
    forget();
  }

  TwoRings rings_{16};
};

TEST_F(WriteThroughTest, BytesTakeNoRequestAndOnlyWhatFitsIsAccepted) {
  ASSERT_TRUE(send("0123456789abcdefXYZ"));
  EXPECT_EQ(counters_.bytes_sent, 16U);
  EXPECT_FALSE(stream_.holds_bytes() || stream_.is_writable());
  EXPECT_EQ(read(rings_.far, 99), "0123456789abcdef");
  write(rings_.far, "hello");
  EXPECT_EQ(receive(99), 5U);
  EXPECT_TRUE(stream_.is_writable());
  EXPECT_TRUE(queues_.posted.empty());
}

TEST_F(WriteThroughTest, EachWatchOfThePeersEarnsOneWakeUp) {
  rings_.far.reader.watch();
  send_each("abc");
  EXPECT_EQ(queues_.posted.size(), 1U);
  write(rings_.far, "0123456789abcdef");
  rings_.far.writer.watch();
  receive(1);
  EXPECT_EQ(queues_.posted.size(), 1U);  // Half a block gives no room.
  receive(9);
  EXPECT_EQ(queues_.posted.size(), 2U);
}

TEST_F(WriteThroughTest, ASendThatFillsTheRingAsksForRoomOnAWatchersBehalf) {
  stream_.watch();
  EXPECT_EQ(rings_.fars->cursors.room_watches, 0U);
  ASSERT_TRUE(send(std::string(17, 'x')));
  EXPECT_EQ(rings_.fars->cursors.room_watches, 1U);
}

TEST_F(WriteThroughTest, ADeathIsAnEndBehindAllThatWasWritten) {
  write(rings_.far, "last");
  stream_.on_disconnected();
  EXPECT_TRUE(stream_.status() && stream_.input_ended());
  EXPECT_EQ(receive(99), 4U);
}

TEST_F(WriteThroughTest, ADeathThatLeavesBytesUnreadIsAReset) {
  ASSERT_TRUE(send("x"));
  stream_.on_disconnected();
  EXPECT_EQ(error(), std::errc::connection_reset);
  EXPECT_FALSE(stream_.input_ended());
}

TEST_F(WriteThroughTest, APeerThatNeverOpenedItsStreamHasNotEndedIt) {
  rings_.nears->cursors.block_bytes = 0;
  stream_.on_disconnected();
  EXPECT_EQ(error(), std::errc::connection_reset);
  EXPECT_FALSE(stream_.input_ended());
}

TEST_F(WriteThroughTest, AShutdownIsAnsweredWithAShutdown) {
  arrive(Control::kShutdown);
  stream_.shut_down();
  EXPECT_EQ(controls(), std::vector{Control::kShutdown});
  EXPECT_TRUE(stream_.is_finished());
}

TEST_F(WriteThroughTest, ABadCursorResets) {
  rings_.nears->cursors.written = 1000;
  EXPECT_EQ(receive(99), 0U);
  EXPECT_EQ(error(), std::errc::protocol_error);
  EXPECT_EQ(controls(), (std::vector{Control::kReset, Control::kDisconnect}));
}

TEST_F(WriteThroughTest, RefusedMemoryResets) {
  rings_.memory.backing = Error(std::errc::not_enough_memory, "none");
  EXPECT_EQ(send("x").error().code(), std::errc::not_enough_memory);
  EXPECT_EQ(controls(), (std::vector{Control::kReset, Control::kDisconnect}));
}

}  // namespace
}  // namespace weir::protocol
