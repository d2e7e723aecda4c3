// Reads, atomics and fences.
#include <algorithm>
#include <cstring>

#include "props/contract/fixture.h"

namespace weir::contract {
namespace {

using enum CompletionStatus;

constexpr std::uint32_t kDepth = 4;

class Fetches : public Contract {
 protected:
  void SetUp() override {
    resolve(client);
    if (client.limits().max_fetch_depth == 0) GTEST_SKIP() << "the device has no reads or atomics";
  }

  void connect(std::uint32_t client_depth = kDepth, std::uint32_t server_depth = kDepth) {
    connect_as(Service::kReliable, client, server, client_depth, server_depth);
  }

  [[nodiscard]] bool has_atomics() const { return client.limits().has_atomics; }

  static ReliableBatch batch_of(const End& end) {
    return {end.verbs(), end.sizes.send_depth, end.sizes.inline_bytes};
  }

  template <typename Verb>
  static CompletionStatus run(End& end, Verb verb, LocalBuffer buffer) {
    verb.signalled = true;
    ReliableBatch batch = batch_of(end);
    batch.add(verb, buffer);
    batch.commit().value();
    return end.await_completion().status;
  }

  // Returns what it fetched.
  template <typename Atomic>
  std::uint64_t run_atomic(const Atomic& atomic) {
    EXPECT_EQ(run(client, atomic, client.local(0, kAtomicBytes)), kSuccess);
    return word(client, 0);
  }

  // An iWARP requester may hear only that the connection ended.
  [[nodiscard]] bool is_refusal(CompletionStatus status) const {
    return status == kRemoteAccess || status == kRemoteInvalidRequest ||
           (is_iwarp() && status == kFlushed);
  }

  static std::uint64_t word(const End& end, std::size_t offset) {
    std::uint64_t value = 0;
    std::memcpy(&value, end.local(offset, 0).data, sizeof value);
    return value;
  }

  static void set_word(const End& end, std::size_t offset, std::uint64_t value) {
    std::memcpy(end.local(offset, 0).data, &value, sizeof value);
  }
};

INSTANTIATE_TEST_SUITE_P(, Fetches, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

TEST_P(Fetches, AReadFillsExactlyItsBufferAndThePeerSeesNothing) {
  connect();
  server.post_receive(1);
  for (const std::uint32_t length : {1U, 63U, 4096U, 4097U, 70'001U}) {
    server.put(5, pattern(length + 1, length));
    EXPECT_EQ(run(client, Read{.target = server.remote(5)}, client.local(3, length)), kSuccess);
    EXPECT_EQ(client.get(3, length), pattern(length, length));
    EXPECT_EQ(client.get(3 + length, 1), Data(1));
  }
  EXPECT_TRUE(server.stays_quiet());
}

TEST_P(Fetches, TheAcceptorReadsToo) {
  connect();
  client.put(0, pattern(100));
  EXPECT_EQ(run(server, Read{.target = client.remote(0)}, server.local(0, 100)), kSuccess);
  EXPECT_EQ(server.get(0, 100), pattern(100));
}

TEST_P(Fetches, AReadOfNoBytesNeedsNoKey) {
  connect();
  EXPECT_EQ(run(client, Read{.target = {0x1234, 0x5678}}, {}), kSuccess);
}

TEST_P(Fetches, AReadSeesEveryEarlierWrite) {
  connect();
  ReliableBatch batch = batch_of(client);
  batch.add(Write{.target = server.remote(0)}, client.put(0, pattern(9000)));
  batch.add(Read{.id = 7, .target = server.remote(0), .signalled = true},
            client.local(10'000, 9000));
  batch.commit().value();
  EXPECT_EQ(client.await_completion().id, 7);
  EXPECT_EQ(client.get(10'000, 9000), pattern(9000));
}

TEST_P(Fetches, MoreThanThePeerServesAtOnceWaitTheirTurnAndCompleteInOrder) {
  connect(kDepth, 1);
  constexpr std::uint32_t kCount = 12;
  constexpr std::uint32_t kBytes = 5000;
  server.put(0, pattern(std::size_t{kCount} * kBytes));
  ReliableBatch batch = batch_of(client);
  for (std::size_t i = 0; i < kCount; ++i) {
    batch.add(Read{.id = i, .target = server.remote(i * kBytes), .signalled = true},
              client.local(i * kBytes, kBytes));
  }
  batch.commit().value();
  const std::vector<Completion> completions = client.await_completions(kCount);
  EXPECT_TRUE(all_are(kSuccess, completions));
  EXPECT_EQ(ids_of(completions), ids_from(0, kCount));
  EXPECT_EQ(client.get(0, std::size_t{kCount} * kBytes), pattern(std::size_t{kCount} * kBytes));
}

TEST_P(Fetches, AFencedWriteDoesNotChangeWhatAnEarlierReadReturns) {
  connect();
  constexpr std::uint32_t kBytes = 60'000;
  server.put(0, pattern(kBytes, 1));
  ReliableBatch batch = batch_of(client);
  batch.add(Read{.target = server.remote(0)}, client.local(0, kBytes));
  batch.add(fenced(Write{.target = server.remote(kBytes - 100), .signalled = true}),
            client.put(kBytes, pattern(100, 2)));
  batch.commit().value();
  EXPECT_EQ(client.await_completion().status, kSuccess);
  EXPECT_EQ(client.get(0, kBytes), pattern(kBytes, 1));
}

TEST_P(Fetches, AFencedSendCarriesWhatAnEarlierReadFetched) {
  connect();
  constexpr std::uint32_t kBytes = 60'000;
  server.put(0, pattern(kBytes));
  server.post_receive(1, server.local(kBytes, kBytes));
  ReliableBatch batch = batch_of(client);
  batch.add(Read{.target = server.remote(0)}, client.local(0, kBytes));
  batch.add(fenced(Send{.signalled = true}), client.local(0, kBytes));
  batch.commit().value();
  EXPECT_EQ(server.await_completion().length, kBytes);
  EXPECT_EQ(server.get(kBytes, kBytes), pattern(kBytes));
  EXPECT_EQ(client.await_completion().status, kSuccess);
}

TEST_P(Fetches, CompareSwapStoresOnlyOnAMatchAndFetchesTheOldWord) {
  connect();
  if (!has_atomics()) GTEST_SKIP() << "the device has no atomics";
  constexpr std::uint64_t kOld = 0x0102'0304'0506'0708;
  constexpr std::uint64_t kNew = 0x8877'6655'4433'2211;
  set_word(server, 8, kOld);
  EXPECT_EQ(run_atomic(CompareSwap{.target = server.remote(8), .compare = kOld + 1, .swap = 5}),
            kOld);
  EXPECT_EQ(run_atomic(CompareSwap{.target = server.remote(8), .compare = kOld, .swap = kNew}),
            kOld);
  EXPECT_EQ(word(server, 8), kNew);
  EXPECT_EQ(word(server, 0) | word(server, 16), 0);
}

TEST_P(Fetches, FetchAddCarriesInHostOrderAndWraps) {
  connect();
  if (!has_atomics()) GTEST_SKIP() << "the device has no atomics";
  set_word(server, 0, 0xffff'ffff);
  EXPECT_EQ(run_atomic(FetchAdd{.target = server.remote(0), .addend = 1}), 0xffff'ffff);
  EXPECT_EQ(run_atomic(FetchAdd{.target = server.remote(0), .addend = UINT64_MAX}), 0x1'0000'0000);
  EXPECT_EQ(word(server, 0), 0xffff'ffff);
}

TEST_P(Fetches, EachAtomicOfABatchRunsOnceAndInOrder) {
  connect();
  if (!has_atomics()) GTEST_SKIP() << "the device has no atomics";
  constexpr std::size_t kCount = 12;
  ReliableBatch batch = batch_of(client);
  for (std::size_t i = 0; i < kCount; ++i) {
    batch.add(FetchAdd{.target = server.remote(0), .addend = 3, .signalled = i == kCount - 1},
              client.local(i * kAtomicBytes, kAtomicBytes));
  }
  batch.commit().value();
  EXPECT_EQ(client.await_completion().status, kSuccess);
  for (std::size_t i = 0; i < kCount; ++i) EXPECT_EQ(word(client, i * kAtomicBytes), 3 * i);
  EXPECT_EQ(word(server, 0), 3 * kCount);
}

TEST_P(Fetches, AnAtomicThatCannotRunPostsNothingOfItsBatch) {
  connect();
  ReliableBatch batch = batch_of(client);
  batch.add(Send{.signalled = true});
  batch.add(FetchAdd{.target = server.remote(has_atomics() ? 4 : 0)},
            client.local(0, kAtomicBytes));
  EXPECT_EQ(batch.commit().error().code(),
            has_atomics() ? std::errc::invalid_argument : std::errc::operation_not_supported);
  EXPECT_TRUE(client.stays_quiet());
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(Fetches, AReadOneBytePastARegionIsRefused) {
  connect();
  EXPECT_TRUE(is_refusal(
      run(client, Read{.target = server.remote(kRegionBytes - 15)}, client.local(0, 16))));
}

TEST_P(Fetches, ARegionThatThePeerMayWriteCannotBeRead) {
  connect();
  const auto secret = server.pair->allocate(64, Access::kRemoteWrite).value();
  std::ranges::copy(pattern(64), secret->bytes().begin());
  const RemoteAddress target{reinterpret_cast<std::uintptr_t>(secret->bytes().data()),
                             secret->remote_key()};
  EXPECT_TRUE(is_refusal(run(client, Read{.target = target}, client.local(0, 64))));
  EXPECT_EQ(client.get(0, 64), Data(64));
}

// A stream's queue pair has no fetch depth. The peer asks for one all the same.
TEST_P(Fetches, AnAcceptorWithNoFetchDepthServesNoRead) {
  connect(kDepth, 0);
  // iWARP's handshake needs a read, so there only the regions' rights protect.
  if (is_iwarp()) GTEST_SKIP() << "an iWARP acceptor serves one read";
  server.put(0, pattern(64));
  EXPECT_TRUE(is_refusal(run(client, Read{.target = server.remote(0)}, client.local(0, 64))));
  EXPECT_EQ(client.get(0, 64), Data(64));
}

TEST_P(Fetches, AConnectorWithNoFetchDepthServesNoAtomic) {
  connect(0, kDepth);
  if (!has_atomics()) GTEST_SKIP() << "the device has no atomics";
  EXPECT_TRUE(is_refusal(run(server, FetchAdd{.target = client.remote(0), .addend = 1},
                             server.local(0, kAtomicBytes))));
  EXPECT_EQ(word(client, 0), 0);
}

TEST_P(Fetches, TheDepthIsClampedToTheDeviceAndWithNoneAFetchIsNotPosted) {
  connect(0, UINT32_MAX);
  EXPECT_EQ(client.sizes.fetch_depth, 0);
  EXPECT_EQ(server.sizes.fetch_depth, server.limits().max_fetch_depth);
  EXPECT_GE(server.sizes.fetch_depth, 1);
  ReliableBatch batch = batch_of(client);
  batch.add(Read{.target = server.remote(0), .signalled = true}, client.local(0, 8));
  EXPECT_EQ(batch.commit().error().code(), std::errc::operation_not_supported);
  EXPECT_TRUE(carries_a_message(client, server));
}

}  // namespace
}  // namespace weir::contract
