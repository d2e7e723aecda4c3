// What is protected, what fails, and what is flushed. Where devices differ, a test names each
// outcome that it accepts.
#include <unistd.h>

#include <algorithm>

#include "props/contract/fixture.h"

namespace weir::contract {
namespace {

using enum CompletionStatus;

// An iWARP request completes once TCP has it, so its sender hears only that the connection ended.
testing::AssertionResult was_refused(End& sender, CompletionStatus reason) {
  const CompletionStatus status = sender.await_completion().status;
  const bool iwarp_outcome = status == kSuccess || status == kFlushed;
  if (status == reason || (sender.limits().is_iwarp && iwarp_outcome)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "its status is " << static_cast<int>(status);
}

// Soft-RoCE does not tell a wrong local key from a malformed request.
bool blames_local_key(CompletionStatus status) {
  return status == kLocalProtection || status == kLocalOperation;
}

bool is_untouched(End& end, const Region& region) {
  end.host.sleep_for(kQuiet);
  return Data(region.bytes().begin(), region.bytes().end()) == Data(region.bytes().size());
}

RemoteAddress start_of(const Region& region) {
  return {region.remote_address(), region.remote_key()};
}

void write(End& from, RemoteAddress target, std::size_t length = 16) {
  from.post(Write{.target = target, .signalled = true}, from.put(0, pattern(length)));
}

TEST_P(Contract, AWriteWithTheWrongKeyIsRefused) {
  connect();
  write(client, {server.remote(0).address, server.remote(0).key ^ 0x5500});
  EXPECT_TRUE(was_refused(client, kRemoteAccess));
  EXPECT_TRUE(is_untouched(server, *server.region));
}

TEST_P(Contract, AWriteOneBytePastARegionIsRefusedThoughItsPageGoesOn) {
  connect();
  const auto small = server.pair->allocate(15, Access::kRemoteWrite).value();
  write(client, start_of(*small), 16);
  EXPECT_TRUE(was_refused(client, kRemoteAccess));
  EXPECT_TRUE(is_untouched(server, *small));
}

TEST_P(Contract, AWriteThatStartsBeforeARegionIsRefused) {
  connect();
  write(client, {server.remote(0).address - 1, server.remote(0).key});
  EXPECT_TRUE(was_refused(client, kRemoteAccess));
  EXPECT_TRUE(is_untouched(server, *server.region));
}

TEST_P(Contract, ThePeerCannotWriteALocalRegion) {
  connect();
  const auto hidden = server.pair->allocate(100, Access::kLocal).value();
  write(client, {start_of(*hidden).address, hidden->local_key()});
  EXPECT_TRUE(was_refused(client, kRemoteAccess));
  EXPECT_TRUE(is_untouched(server, *hidden));
}

TEST_P(Contract, ThePeerCannotWriteADestroyedRegion) {
  connect();
  const RemoteAddress stale = start_of(*server.pair->allocate(100, Access::kRemoteWrite).value());
  write(client, stale);
  EXPECT_TRUE(was_refused(client, kRemoteAccess));
}

TEST_P(Contract, ThePeerCanWriteExposedMemoryAndNotTheByteAfterIt) {
  connect();
  Data memory(20'000);
  const std::span<std::byte> offered = std::span(memory).subspan(3, 10'001);
  if (server.pair->shared_memory() != nullptr) {
    EXPECT_EQ(server.pair->expose(offered).error().code(), kUnsupported.code());
    GTEST_SKIP() << "a process's own memory cannot be shared after the fact";
  }
  auto exposed = server.pair->expose(offered).value();
  EXPECT_EQ(exposed->bytes().data(), offered.data());
  EXPECT_EQ(exposed->bytes().size(), offered.size());

  server.post_receive(1);
  client.post(Write{.target = start_of(*exposed)}, client.put(0, pattern(offered.size())));
  client.post(Send{.signalled = true});
  ASSERT_EQ(client.await_completion().status, kSuccess);
  ASSERT_EQ(server.await_completion().status, kSuccess);
  write(client, {start_of(*exposed).address + offered.size(), exposed->remote_key()}, 1);
  EXPECT_TRUE(was_refused(client, kRemoteAccess));

  exposed.reset();  // The memory stays the caller's.
  Data expected(memory.size());
  std::ranges::copy(pattern(offered.size()), expected.begin() + 3);
  EXPECT_TRUE(memory == expected);
}

TEST_P(Contract, SharedMemoryMapsWhatAWriteCouldReachAndGivesBackWholePages) {
  connect();
  SharedMemory* const shared = client.pair->shared_memory();
  EXPECT_EQ(shared != nullptr, client_host.transport.is_local());
  if (shared == nullptr) return;
  const auto hidden = server.pair->allocate(100, Access::kLocal).value();
  EXPECT_FALSE(shared->map(start_of(*hidden), 1));
  EXPECT_FALSE(shared->map(server.remote(1), kRegionBytes));

  const std::span<std::byte> mapped = shared->map(server.remote(0), kRegionBytes).value();
  shared->back(mapped).value();
  Data expected = pattern(kRegionBytes);
  std::ranges::copy(expected, mapped.begin());
  EXPECT_TRUE(server.get(0, kRegionBytes) == expected);

  const auto page = static_cast<std::size_t>(getpagesize());
  shared->discard(mapped.subspan(1, 3 * page - 2));
  std::fill_n(&expected[page], page, std::byte{0});
  EXPECT_TRUE(server.get(0, kRegionBytes) == expected);
}

TEST_P(Contract, SharedMemoryThatWasBackedStaysWhenItsOwnerEnds) {
  connect();
  SharedMemory* const shared = client.pair->shared_memory();
  if (shared == nullptr) GTEST_SKIP() << "the peer's memory cannot be mapped";
  const std::span<std::byte> mapped = shared->map(server.remote(0), kRegionBytes).value();
  std::ranges::copy(pattern(kRegionBytes), mapped.begin());
  server.destroy();
  EXPECT_TRUE(std::ranges::equal(mapped, pattern(kRegionBytes)));
}

TEST_P(Contract, NoOtherPeerCanWriteARegionAndTryingHarmsOnlyItself) {
  connect();
  End other_client(client_host);
  End other_server(server_host);
  establish(other_client, other_server);
  write(other_client, server.remote(0));
  EXPECT_TRUE(was_refused(other_client, kRemoteAccess));
  EXPECT_TRUE(is_untouched(server, *server.region));
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(Contract, AWrongLocalKeyFailsTheRequest) {
  connect();
  LocalBuffer buffer = client.put(0, pattern(300));
  buffer.key ^= 0x5500;
  client.post(Write{.id = 1, .target = server.remote(0)}, buffer);
  EXPECT_TRUE(blames_local_key(client.await_completion().status));
  EXPECT_TRUE(is_untouched(server, *server.region));
}

TEST_P(Contract, AReceiveThatIsTooShortFailsAndIsNotOverrun) {
  connect();
  server.post_receive(1, server.local(0, 10));
  client.post(Send{.signalled = true}, client.put(0, pattern(11)));
  // Soft-RoCE blames the receive, where the specification blames its length.
  const CompletionStatus status = server.await_completion().status;
  EXPECT_TRUE(status == kLocalLength || status == kLocalOperation) << static_cast<int>(status);
  EXPECT_TRUE(
      was_refused(client, status == kLocalLength ? kRemoteInvalidRequest : kRemoteOperation));
  EXPECT_EQ(server.get(10, 1), Data(1));
}

TEST_P(Contract, AFailedRequestCompletesUnsignalledAndFlushesAllThatFollow) {
  connect();
  if (is_iwarp()) GTEST_SKIP() << "an iWARP sender is not told which request failed";
  const LocalBuffer payload = client.put(0, pattern(16));
  Batch batch = client.batch();
  batch.add(Write{.id = 1, .target = server.remote(0)}, payload);
  batch.add(Write{.id = 2, .target = server.remote(kRegionBytes)}, payload);
  batch.add(Write{.id = 3, .target = server.remote(100)}, payload);
  batch.add(Write{.id = 4, .target = server.remote(200), .signalled = true}, payload);
  batch.commit().value();

  std::vector<Completion> completions = client.await_completions(3);
  if (!client.limits().flushes_exactly && completions[0].id == 1) {
    EXPECT_EQ(completions[0].status, kFlushed);
    completions = {completions[1], completions[2], client.await_completion()};
  }
  EXPECT_EQ(ids_of(completions), ids_from(2, 3));
  EXPECT_EQ(completions[0].status, kRemoteAccess);
  EXPECT_TRUE(all_are(kFlushed, std::span(completions).subspan(1)));
  server.pair->disconnect();
  EXPECT_EQ(server.get(0, 16), pattern(16));
}

TEST_P(Contract, AFailedRequestFlushesTheReceivesToo) {
  connect();
  client.post_receive(1);
  client.post(Write{.id = 2, .target = server.remote(0)},
              LocalBuffer{client.local(0, 1).data, 300, client.region->local_key() ^ 0x5500});
  for (const Completion& completion : client.await_completions(2)) {
    EXPECT_TRUE(completion.id == 1 ? completion.status == kFlushed
                                   : blames_local_key(completion.status));
  }
}

TEST_P(Contract, DisconnectFlushesReceivesInOrder) {
  connect();
  for (RequestId id = 0; id < 5; ++id) server.post_receive(id);
  server.pair->disconnect();
  const std::vector<Completion> completions = server.await_completions(5);
  EXPECT_EQ(ids_of(completions), ids_from(0, 5));
  EXPECT_TRUE(all_are(kFlushed, completions));
}

TEST_P(Contract, DisconnectFlushesRequestsInOrderSignalledOrNot) {
  connect();
  // The peer has no receive, so these stay outstanding.
  for (RequestId id = 0; id < 5; ++id) client.post(Send{.id = id, .signalled = id == 2});
  client.pair->disconnect();
  const std::vector<Completion> completions = client.await_completions(5);
  EXPECT_EQ(ids_of(completions), ids_from(0, 5));
  EXPECT_TRUE(all_are(kFlushed, completions));
}

TEST_P(Contract, RequestsPostedInTheErrorStateAreFlushed) {
  connect();
  client.pair->disconnect();
  Batch batch = client.batch();
  for (RequestId id = 0; id < 3; ++id) {
    batch.add(Write{.id = id, .target = server.remote(0)}, client.put(0, pattern(16)));
  }
  const Status status = batch.commit();
  EXPECT_TRUE(is_untouched(server, *server.region));
  if (!client.limits().flushes_exactly) {
    EXPECT_TRUE(all_are(kFlushed, client.poll()));
    return;
  }
  status.value();
  const std::vector<Completion> completions = client.await_completions(3);
  EXPECT_EQ(ids_of(completions), ids_from(0, 3));
  EXPECT_TRUE(all_are(kFlushed, completions));
}

TEST_P(Contract, WhatSucceededCanBePolledAsSoonAsDisconnectReturns) {
  connect();
  server.post_receive(1, server.local(0, 100));
  client.post(Send{.signalled = true}, client.put(0, pattern(100)));
  ASSERT_EQ(client.await_completion().status, kSuccess);
  if (is_iwarp()) server_host.sleep_for(kQuiet);
  server.pair->disconnect();
  const std::vector<Completion> completions = server.poll();
  ASSERT_EQ(completions.size(), 1);
  EXPECT_EQ(completions[0].status, kSuccess);
  EXPECT_EQ(server.get(0, 100), pattern(100));
}

TEST_P(Contract, AfterDisconnectThePeerChangesNoRegionAndItsRequestFails) {
  connect();
  server.pair->disconnect();
  Batch batch = client.batch();
  batch.add(Write{.target = server.remote(0), .signalled = true}, client.put(0, pattern(16)));
  const Status posted = batch.commit();
  EXPECT_TRUE(is_untouched(server, *server.region));
  // The client is in the error state if its backend acts on the disconnect by itself.
  if (!client.limits().flushes_exactly) return;
  posted.value();
  const CompletionStatus status = client.await_completion().status;
  EXPECT_TRUE(status == kRetriesExceeded || status == kFlushed) << static_cast<int>(status);
}

}  // namespace
}  // namespace weir::contract
