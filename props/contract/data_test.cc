// The promises of work_queues.h and requests.h while nothing fails.
#include <algorithm>
#include <array>

#include "props/contract/fixture.h"

namespace weir::contract {
namespace {

using enum CompletionStatus;

TEST_P(Contract, ASendFillsThePeersNextReceive) {
  connect();
  server.post_receive(0xfedc'ba98'7654'3210, server.local(10, 1000));
  client.post(Send{.id = 0x8123'4567'89ab'cdef, .signalled = true}, client.put(3, pattern(777)));

  const Completion received = server.await_completion();
  EXPECT_EQ(received.id, 0xfedc'ba98'7654'3210);
  EXPECT_EQ(received.status, kSuccess);
  EXPECT_EQ(received.kind, CompletionKind::kReceivedSend);
  EXPECT_EQ(received.length, 777);
  EXPECT_EQ(server.get(10, 777), pattern(777));

  const Completion sent = client.await_completion();
  EXPECT_EQ(sent.id, 0x8123'4567'89ab'cdef);
  EXPECT_EQ(sent.status, kSuccess);
  EXPECT_EQ(sent.kind, CompletionKind::kRequest);
}

TEST_P(Contract, AnEmptySendNeedsNoBufferAtEitherEnd) {
  connect();
  server.post_receive(1);
  client.post(Send{});
  const Completion received = server.await_completion();
  EXPECT_EQ(received.status, kSuccess);
  EXPECT_EQ(received.length, 0);
}

TEST_P(Contract, AWriteChangesExactlyItsBytesAndUsesNoReceive) {
  connect();
  server.post_receive(1);
  server.post_receive(2);
  client.post(Write{.target = server.remote(5)}, client.put(1, pattern(100'003)));
  client.post(Send{});
  EXPECT_EQ(server.await_completion().kind, CompletionKind::kReceivedSend);
  EXPECT_TRUE(server.stays_quiet());

  Data expected(kRegionBytes);
  std::ranges::copy(pattern(100'003), expected.begin() + 5);
  EXPECT_TRUE(server.get(0, kRegionBytes) == expected);
}

TEST_P(Contract, AWriteMayEndAtTheLastByteOfARegion) {
  connect();
  server.post_receive(1);
  client.post(Write{.target = server.remote(kRegionBytes - 9)}, client.put(0, pattern(9)));
  client.post(Send{});
  EXPECT_EQ(server.await_completion().status, kSuccess);
  EXPECT_EQ(server.get(kRegionBytes - 9, 9), pattern(9));
}

TEST_P(Contract, ACompletionCoversTheWritesToARelaxedRegion) {
  connect();
  server.region =
      server.pair->allocate(kRegionBytes, Access::kRemoteWrite, Ordering::kRelaxed).value();
  server.post_receive(1);
  client.post(Write{.target = server.remote(0)}, client.put(0, pattern(100'000)));
  client.post(Send{});
  EXPECT_EQ(server.await_completion().status, kSuccess);
  EXPECT_TRUE(server.get(0, 100'000) == pattern(100'000));
}

TEST_P(Contract, AWriteWithImmCarriesItsImmediateAndLength) {
  connect();
  if (is_iwarp()) GTEST_SKIP() << "iWARP has no such verb";
  server.post_receive(1);
  client.post(WriteWithImm{.target = server.remote(7), .immediate = 0x8102'0304},
              client.put(0, pattern(20'000)));
  const Completion received = server.await_completion();
  EXPECT_EQ(received.status, kSuccess);
  EXPECT_EQ(received.kind, CompletionKind::kReceivedWriteWithImm);
  EXPECT_EQ(received.immediate, 0x8102'0304);
  EXPECT_EQ(received.length, 20'000);
  EXPECT_EQ(server.get(7, 20'000), pattern(20'000));
}

TEST_P(Contract, TheTargetOfAnEmptyWriteIsNotChecked) {
  connect();
  const RemoteAddress nowhere{.address = 0xdead'0000, .key = 0xbad};
  client.post(Write{.id = 1, .target = nowhere, .signalled = true});
  EXPECT_EQ(client.await_completion().status, kSuccess);
  if (is_iwarp()) return;

  server.post_receive(2);
  client.post(WriteWithImm{.target = nowhere, .immediate = 5});
  const Completion received = server.await_completion();
  EXPECT_EQ(received.status, kSuccess);
  EXPECT_EQ(received.immediate, 5);
  EXPECT_EQ(received.length, 0);
}

TEST_P(Contract, InlineDataIsCopiedBeforePostReturns) {
  connect();
  const std::uint32_t length = std::min(client.sizes.inline_bytes, kSizes.inline_bytes);
  Data data = pattern(length);
  client.post(Send{}, Inline{data});  // It waits at the peer, so it is sent again later.
  std::ranges::fill(data, std::byte{0});
  client.post(Write{.target = server.remote(1000)}, Inline{data});  // Reuses the batch's stack.
  client_host.sleep_for(kQuiet);
  server.post_receive(1, server.local(0, 100));
  EXPECT_TRUE(client.poll().empty());  // On shared memory, this is what sends it again.
  EXPECT_EQ(server.await_completion().length, length);
  EXPECT_EQ(server.get(0, length), pattern(length));
}

TEST_P(Contract, InlineListsOfEveryLengthArriveWhileTheQueueWraps) {
  resolve(client);
  client.create({.send_depth = 8, .receive_depth = 8, .inline_bytes = 200});
  connect();
  for (std::size_t length = 0; length <= std::min(client.sizes.inline_bytes, 200U); ++length) {
    const Data data = pattern(length, length);
    const std::span<const std::byte> all = data;
    const std::array pieces{all.first(length / 3), all.first(0), all.subspan(length / 3)};
    server.post_receive(length);
    Batch batch = client.batch();
    batch.add(Write{.target = server.remote(0)}, InlineList{pieces});
    batch.add(Send{.signalled = true});
    batch.commit().value();
    ASSERT_EQ(server.await_completion().id, length);
    ASSERT_EQ(server.get(0, length), data);
    ASSERT_EQ(client.await_completion().status, kSuccess);
  }
}

TEST_P(Contract, RequestsAndReceivesCompleteInPostingOrder) {
  connect();
  constexpr std::uint32_t kCount = Batch::kMaxRequests;
  constexpr std::size_t kSlot = 10'000;
  const auto length_of = [](std::size_t i) { return i % 2 == 0 ? kSlot - i : i; };
  std::vector<Receive> receives;
  Batch batch = client.batch();
  for (std::size_t i = 0; i < kCount; ++i) {
    receives.push_back({100 + i, server.local(i * kSlot, kSlot)});
    batch.add(Send{.id = i, .signalled = true}, client.put(i * kSlot, pattern(length_of(i), i)));
  }
  server.pair->post_receives(receives).value();
  batch.commit().value();

  EXPECT_EQ(ids_of(client.await_completions(kCount)), ids_from(0, kCount));
  EXPECT_EQ(ids_of(server.await_completions(kCount)), ids_from(100, kCount));
  for (std::size_t i = 0; i < kCount; ++i) {
    EXPECT_TRUE(server.get(i * kSlot, length_of(i)) == pattern(length_of(i), i)) << i;
  }
}

TEST_P(Contract, AReceivesCompletionMeansThatEveryEarlierWriteIsInMemory) {
  connect();
  constexpr std::size_t kPiece = 20'000;
  const Data data = pattern(10 * kPiece);
  client.put(0, data);
  server.post_receive(1);
  for (std::size_t at = 0; at < data.size(); at += kPiece) {
    client.post(Write{.target = server.remote(at)}, client.local(at, kPiece));
  }
  client.post(Send{});
  server.await_completion();
  EXPECT_TRUE(server.get(0, data.size()) == data);
}

TEST_P(Contract, OnlySignalledRequestsComplete) {
  connect();
  for (RequestId id = 1; id <= 7; ++id) {
    client.post(Write{.id = id, .target = server.remote(0), .signalled = id % 3 == 0},
                client.local(0, 8));
  }
  EXPECT_EQ(ids_of(client.await_completions(2)), (std::vector<RequestId>{3, 6}));
  EXPECT_TRUE(client.stays_quiet());
}

TEST_P(Contract, ALaterCompletionReturnsTheSlotsAndBuffersOfAFullQueue) {
  connect();
  const std::uint32_t depth = client.sizes.send_depth;
  constexpr std::size_t kPiece = 300;
  for (std::size_t lap = 0; lap < 5; ++lap) {
    client.put(0, pattern(depth * kPiece, lap));
    for (std::size_t i = 0; i + 1 < depth; ++i) {
      client.post(Write{.target = server.remote(i * kPiece)}, client.local(i * kPiece, kPiece));
    }
    server.post_receive(lap);
    client.post(Send{.id = lap, .signalled = true});
    ASSERT_EQ(client.await_completion().status, kSuccess);
    client.put(0, Data(depth * kPiece));
    server.await_completion();
    ASSERT_TRUE(server.get(0, (depth - 1) * kPiece) == pattern((depth - 1) * kPiece, lap));
  }
}

TEST_P(Contract, TheCompletionQueueHoldsBothQueuesInFull) {
  resolve(client);
  client.create({.send_depth = 64, .receive_depth = 64, .inline_bytes = 0});
  connect();
  const std::uint32_t depth = client.sizes.send_depth;
  for (End* end : {&client, &server}) end->pair->post_receives(std::vector<Receive>(depth)).value();
  for (End* end : {&client, &server}) {
    for (std::uint32_t i = 0; i < depth; ++i) end->post(Send{.signalled = true});
  }
  EXPECT_TRUE(all_are(kSuccess, server.await_completions(std::size_t{2} * depth)));
  client_host.sleep_for(kQuiet);
  EXPECT_TRUE(all_are(kSuccess, client.await_completions(std::size_t{2} * depth)));
}

TEST_P(Contract, ARequestThatFindsNoReceiveWaitsAndHoldsUpLaterOnes) {
  connect();
  client.post(Send{.id = 1, .signalled = true});
  client.post(Write{.id = 2, .target = server.remote(0), .signalled = true},
              client.put(0, pattern(8)));
  client_host.sleep_for(10 * kQuiet);  // Far longer than seven retries take.
  EXPECT_TRUE(client.poll().empty());
  EXPECT_EQ(server.get(0, 8), Data(8));

  server.post_receive(3);
  const std::vector<Completion> completions = client.await_completions(2);
  EXPECT_EQ(ids_of(completions), ids_from(1, 2));
  EXPECT_TRUE(all_are(kSuccess, completions));
}

TEST_P(Contract, PollTakesTheOldestAndFillsItsSpanIfItCan) {
  resolve(client);
  client.create({.send_depth = 8, .receive_depth = 100, .inline_bytes = 0});
  connect();
  const std::uint32_t depth = client.sizes.receive_depth;
  for (RequestId id = 0; id < depth; ++id) client.post_receive(id);
  for (RequestId id = 0; id < depth; ++id) {
    server.post(Send{.signalled = true});
    server.await_completion();
  }
  client_host.sleep_for(10 * kQuiet);  // An ACK may be ahead of the completion that it reports.
  EXPECT_TRUE(client.poll(0).empty());
  EXPECT_EQ(ids_of(client.poll(3)), ids_from(0, 3));
  EXPECT_EQ(ids_of(client.poll(depth)), ids_from(3, depth - 3));
  EXPECT_TRUE(client.poll().empty());
}

TEST_P(Contract, ArmingAsksForOneEvent) {
  connect();
  server.post_receive(1);
  server.post_receive(2);
  server.queue->arm().value();
  client.post(Send{});
  EXPECT_TRUE(server_host.find(server.queue->id(), EventKind::kCompletion, kPatience));
  client.post(Send{.signalled = true});
  client.await_completion();
  EXPECT_FALSE(server_host.find(server.queue->id(), EventKind::kCompletion, kQuiet));
}

TEST_P(Contract, AnEventNamesTheQueueThatHasTheCompletion) {
  connect();
  End other_client(client_host);
  End other_server(server_host);
  establish(other_client, other_server);
  EXPECT_TRUE(carries_a_message(other_client, other_server));
  EXPECT_FALSE(server_host.find(server.queue->id(), EventKind::kCompletion, kQuiet));
  EXPECT_TRUE(server.poll().empty());
}

TEST_P(Contract, ArmThenPollThenSleepMissesNothingInAPingPong) {
  connect();
  for (RequestId turn = 0; turn < 200; ++turn) {
    End& from = turn % 2 == 0 ? client : server;
    End& to = turn % 2 == 0 ? server : client;
    to.post_receive(turn);
    from.post(Send{.id = turn, .signalled = true});
    ASSERT_EQ(to.await_completion().id, turn);
    ASSERT_EQ(from.await_completion().id, turn);
  }
}

TEST_P(Contract, ABatchWithOneBadRequestPostsNothing) {
  connect();
  server.post_receive(1);
  const Data too_long(client.sizes.inline_bytes + 1);
  Batch batch = client.batch();
  batch.add(Send{.signalled = true});
  batch.add(Send{}, Inline{too_long});
  EXPECT_EQ(batch.commit().error().code(), std::errc::message_size);
  EXPECT_TRUE(server.stays_quiet());
  EXPECT_TRUE(client.poll().empty());
}

}  // namespace
}  // namespace weir::contract
