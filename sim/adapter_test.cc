#include "sim/adapter.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <stdexcept>
#include <vector>

#include "sim/test_rig.h"

namespace weir::sim {
namespace {

using Syndromes = std::vector<int>;

constexpr int kOk = 0;
constexpr int kFlushed = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;

int opcode_of(mlx5_cqe64 cqe) { return mlx5dv_get_cqe_opcode(&cqe); }

Syndromes poll_syndromes(TestHost& host) {
  Syndromes syndromes;
  for (const mlx5_cqe64& cqe : host.poll()) {
    const bool failed = opcode_of(cqe) == MLX5_CQE_REQ_ERR || opcode_of(cqe) == MLX5_CQE_RESP_ERR;
    syndromes.push_back(failed ? std::bit_cast<mlx5_err_cqe>(cqe).syndrome : kOk);
  }
  return syndromes;
}

TestRequest inlined(TestRequest request) {
  request.local_key = 0;
  return request;
}

TestRequest with_opcode(std::uint8_t opcode, TestRequest request) {
  request.opcode = opcode;
  return request;
}

class AdapterTest : public testing::Test, public TestRig {
 protected:
  // How long the request takes to complete at b, to the next 10 ns.
  Picoseconds latency(void (TestHost::*post)(const TestRequest&), const TestRequest& request) {
    b.post_receive();
    const Picoseconds start = environment.now();
    (a.*post)(request);
    while (b.poll().empty()) run_for(10 * kNanosecond);
    const Picoseconds elapsed = environment.now() - start;
    settle();
    a.poll();
    return elapsed;
  }
};

TEST_F(AdapterTest, WriteWithImmediatePlacesItsBytesAndCompletesAtBothEnds) {
  TestRequest request = write(5000);
  request.immediate = 0xdeadbeef;
  b.post_receive();
  a.post(request);
  settle();

  EXPECT_TRUE(has_copied(5000));
  EXPECT_EQ(a.adapter.counters().packets, 5U);
  const mlx5_cqe64 sent = a.poll().at(0);
  EXPECT_EQ(opcode_of(sent), MLX5_CQE_REQ);
  EXPECT_EQ(be32toh(sent.sop_drop_qpn), MLX5_OPCODE_RDMA_WRITE_IMM << 24 | a.qpn);
  const mlx5_cqe64 received = b.poll().at(0);
  EXPECT_EQ(opcode_of(received), MLX5_CQE_RESP_WR_IMM);
  EXPECT_EQ(be32toh(received.imm_inval_pkey), 0xdeadbeef);
  EXPECT_EQ(be32toh(received.byte_cnt), 5000U);
}

TEST_F(AdapterTest, SendFillsTheNextReceive) {
  b.post_receive(b.memory, b.key);
  a.post(with_opcode(MLX5_OPCODE_SEND, write(2049)));
  settle();
  EXPECT_TRUE(has_copied(2049));
  const mlx5_cqe64 received = b.poll().at(0);
  EXPECT_EQ(opcode_of(received), MLX5_CQE_RESP_SEND);
  EXPECT_EQ(be32toh(received.byte_cnt), 2049U);
}

TEST_F(AdapterTest, NothingStartsWithoutADoorbell) {
  a.write_wqe(write(8));
  settle();
  EXPECT_EQ(a.adapter.counters().work_requests, 0U);
}

TEST_F(AdapterTest, BlueFlameAndInlineDataEachSaveOneRead) {
  const auto read = static_cast<double>(environment.profile().pcie.read_latency);
  const Picoseconds both = latency(&TestHost::post_by_blueflame, inlined(write(8)));
  const Picoseconds no_blueflame = latency(&TestHost::post, inlined(write(8)));
  const Picoseconds no_inline = latency(&TestHost::post_by_blueflame, write(8));
  EXPECT_NEAR(static_cast<double>(no_blueflame - both), read, 20 * kNanosecond);
  EXPECT_NEAR(static_cast<double>(no_inline - both), read, 20 * kNanosecond);
}

TEST_F(AdapterTest, BlueFlameCopyCannotOvertakeAFetch) {
  TestRequest second = inlined(write(8));
  second.immediate = 2;
  b.post_receive();
  b.post_receive();
  a.post(write(8));
  a.post_by_blueflame(second);
  settle();
  EXPECT_EQ(a.adapter.counters().blueflame_ignored, 1U);
  EXPECT_EQ(be32toh(b.poll().at(1).imm_inval_pkey), 2U);
}

TEST_F(AdapterTest, InlineDataWrapsTheRing) {
  for (int i = 0; i < 3; ++i) {
    std::ranges::fill(b.memory, std::byte{0});
    a.post(with_opcode(MLX5_OPCODE_RDMA_WRITE, inlined(write(150))));  // Three blocks of eight.
    settle();
    EXPECT_TRUE(has_copied(150));
    EXPECT_EQ(be16toh(a.poll().at(0).wqe_counter), 3 * i);
    EXPECT_EQ(a.adapter.counters().inline_wraps, i == 2 ? 1U : 0U);
  }
}

TEST_F(AdapterTest, CountersAndTheOwnershipBitWrap) {
  const TestRequest request = inlined(write(150));
  for (std::uint32_t i = 0; i < 70'000; ++i) {
    b.post_receive();
    a.post(request);
    run_for(5 * kMicrosecond);
    ASSERT_EQ(be16toh(a.poll().at(0).wqe_counter), 3 * i % 65536);
    ASSERT_EQ(be16toh(b.poll().at(0).wqe_counter), i % 65536);
  }
  EXPECT_TRUE(environment.violations().empty());
}

TEST_F(AdapterTest, UnsignalledRequestGivesNoCompletion) {
  TestRequest request = with_opcode(MLX5_OPCODE_RDMA_WRITE, write(8));
  request.signalled = false;
  a.post(request);
  settle();
  EXPECT_TRUE(has_copied(8));
  EXPECT_TRUE(a.poll().empty());
}

TEST_F(AdapterTest, PayloadIsReadAtDmaTime) {
  a.post(with_opcode(MLX5_OPCODE_RDMA_WRITE, write(8)));
  run_for(800 * kNanosecond);
  ASSERT_EQ(a.adapter.counters().work_requests, 1U);
  a.memory[0] = std::byte{99};
  settle();
  EXPECT_EQ(b.memory[0], std::byte{99});
}

TEST_F(AdapterTest, RetransmissionReadsThePayloadAgain) {
  fabric.set_partitioned(1, 0, true);
  a.post(with_opcode(MLX5_OPCODE_RDMA_WRITE, write(8)));
  run_for(100 * kMicrosecond);
  a.memory[0] = std::byte{99};
  fabric.set_partitioned(1, 0, false);
  settle();
  EXPECT_EQ(a.adapter.counters().retransmissions, 1U);
  EXPECT_EQ(b.memory[0], std::byte{99});
  EXPECT_EQ(poll_syndromes(a), Syndromes{kOk});
}

TEST_F(AdapterTest, GapDrawsOneNakAndIsResentWithoutATimeOut) {
  a.post(with_opcode(MLX5_OPCODE_RDMA_WRITE, write(60'000)));
  run_for(2 * kMicrosecond);
  fabric.set_link_up(0, false);
  run_for(200 * kNanosecond);
  fabric.set_link_up(0, true);
  settle();
  EXPECT_TRUE(has_copied(60'000));
  EXPECT_EQ(b.adapter.counters().sequence_naks, 1U);
  EXPECT_EQ(a.adapter.counters().ack_timeouts, 0U);
}

TEST_F(AdapterTest, DuplicateIsAcknowledgedButNotExecuted) {
  environment.set_adversity({.duplicate_packet = Adversity::kAlways});
  b.post_receive();
  b.post_receive();
  a.post(write(8));
  settle();
  EXPECT_EQ(b.adapter.counters().duplicates, 1U);
  EXPECT_EQ(poll_syndromes(a), Syndromes{kOk});
  EXPECT_EQ(poll_syndromes(b), Syndromes{kOk});
}

TEST_F(AdapterTest, WriteWithImmediateWaitsForAReceiveAtItsLastPacket) {
  a.post(write(3000));
  run_for(2 * kSecond);
  EXPECT_TRUE(has_copied(2048));
  EXPECT_GT(b.adapter.counters().rnr_naks, 1000U);
  EXPECT_TRUE(a.poll().empty());
  b.post_receive();
  settle();
  EXPECT_TRUE(has_copied(3000));
  EXPECT_EQ(poll_syndromes(a), Syndromes{kOk});
}

TEST_F(AdapterTest, SilentPeerExhaustsTheRetriesAndTheRestIsFlushed) {
  fabric.set_link_up(1, false);
  TestRequest request = write(8);
  request.signalled = false;
  a.post(request);
  a.post(request);
  run_for(3700 * kMillisecond);
  EXPECT_TRUE(a.poll().empty());
  run_for(100 * kMillisecond);
  EXPECT_EQ(poll_syndromes(a), (Syndromes{MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, kFlushed}));
  a.post(request);
  settle();
  EXPECT_EQ(poll_syndromes(a), Syndromes{kFlushed});
}

// How often a request is sent into a cut link, and about when it has failed.
std::pair<std::uint64_t, Picoseconds> give_up(RetryAttributes retry, const Profile& profile = {},
                                              const Adversity& adversity = {}) {
  TestRig rig(1, retry, profile);
  rig.environment.set_adversity(adversity);
  rig.fabric.set_link_up(1, false);
  rig.a.post(rig.write(8));
  for (int i = 0; i < 10'000 && rig.a.poll().empty(); ++i) rig.run_for(10 * kMicrosecond);
  return {rig.a.adapter.counters().packets, rig.environment.now()};
}

TEST(Retries, TheQueuePairsAttributesSetTheWaitAndTheCount) {
  const auto [packets, time] = give_up({.timeout = 8, .retry_count = 2});
  EXPECT_EQ(packets, 3U);
  EXPECT_NEAR(static_cast<double>(time) / kMicrosecond, 3 * 4.096 * 256, 15);
  EXPECT_EQ(give_up({.timeout = 0, .retry_count = 2}).first, 1U);
}

TEST(Retries, AProfileMayFixThemAsSomeAdaptersDo) {
  Profile profile;
  profile.retry.ack_timeout = 100 * kMicrosecond;
  profile.retry.tries = 5;
  const auto [packets, time] = give_up({.timeout = 8, .retry_count = 2}, profile);
  EXPECT_EQ(packets, 5U);
  EXPECT_NEAR(static_cast<double>(time) / kMicrosecond, 500, 15);
}

TEST(Retries, TheAdversarysEarlyResendsUseUpNone) {
  const auto [packets, time] = give_up({.timeout = 11, .retry_count = 1}, {}, {.spurious_wake = 1});
  EXPECT_EQ(packets, 3U + 2);
  EXPECT_NEAR(static_cast<double>(time) / kMicrosecond, 262 * (1 + 4 + 16) + 2 * 4.096 * 2048, 20);
}

TEST(Retries, AnRnrNakCarriesTheRespondersTimer) {
  for (const auto& [code, microseconds] : std::initializer_list<std::pair<std::uint8_t, int>>{
           {1, 10}, {2, 20}, {3, 30}, {16, 2560}, {31, 491'520}, {0, 655'360}}) {
    TestRig rig(1, {17, 6, code});
    rig.a.post(inlined(rig.write(8)));
    rig.run_for(microseconds * kMicrosecond);
    EXPECT_EQ(rig.b.adapter.counters().rnr_naks, 1U) << microseconds;
    rig.run_for(5 * kMicrosecond);
    EXPECT_EQ(rig.b.adapter.counters().rnr_naks, 2U) << microseconds;
  }
}

TEST_F(AdapterTest, BadLocalKeyFailsAfterEarlierRequestsSucceed) {
  const TestRequest good = with_opcode(MLX5_OPCODE_RDMA_WRITE, write(8));
  TestRequest bad = good;
  bad.local_key ^= 1;
  for (const TestRequest& request : {good, bad, good}) a.post(request);
  settle();
  EXPECT_EQ(poll_syndromes(a), (Syndromes{kOk, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, kFlushed}));
  EXPECT_EQ(b.errors, 0);
}

TEST(Adapter, RefusesEachKindOfBadRemoteAccess) {
  using Use = HostMemory::Use;
  const std::vector<void (*)(TestHost&, TestRequest&)> faults{
      [](TestHost&, TestRequest& request) { ++request.remote_key; },
      [](TestHost& b, TestRequest& request) { request.target = &b.memory.back() - 6; },
      [](TestHost& b, TestRequest&) { b.adapter.deregister_memory(b.key); },
      [](TestHost& b, TestRequest& request) {
        request.remote_key = b.adapter.register_memory(b.memory, b.kDomain, Use::kLocal);
      },
      [](TestHost& b, TestRequest& request) {
        request.remote_key = b.adapter.register_memory(b.memory, b.kDomain + 1, Use::kRemoteWrite);
      },
      [](TestHost& b, TestRequest& request) {
        request.remote_key =
            b.adapter.register_memory(std::span(b.memory).subspan(1), b.kDomain, Use::kRemoteWrite);
      },
  };
  for (const auto fault : faults) {
    TestRig rig;
    TestRequest request = with_opcode(MLX5_OPCODE_RDMA_WRITE, rig.write(8));
    fault(rig.b, request);
    rig.b.post_receive();
    rig.a.post(request);
    rig.settle();
    EXPECT_EQ(poll_syndromes(rig.a), Syndromes{MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR});
    EXPECT_EQ(poll_syndromes(rig.b), Syndromes{kFlushed});
    EXPECT_EQ(rig.b.errors, 1);
    EXPECT_EQ(rig.b.memory, std::vector<std::byte>(rig.b.memory.size()));
  }
}

TEST_F(AdapterTest, EmptyWriteSkipsTheKeyCheck) {
  b.post_receive();
  a.post({.remote_key = 0xbad});
  settle();
  EXPECT_EQ(poll_syndromes(a), Syndromes{kOk});
  EXPECT_EQ(poll_syndromes(b), Syndromes{kOk});
}

TEST_F(AdapterTest, ShortReceiveFailsBothEnds) {
  b.post_receive({b.memory.data(), 7}, b.key);
  a.post(with_opcode(MLX5_OPCODE_SEND, write(8)));
  settle();
  EXPECT_EQ(poll_syndromes(a), Syndromes{MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR});
  EXPECT_EQ(poll_syndromes(b), Syndromes{MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR});
}

TEST_F(AdapterTest, ArmingGivesOneEventAndOnlyForALaterCompletion) {
  const TestRequest request = with_opcode(MLX5_OPCODE_RDMA_WRITE, write(8));
  a.post(request);
  settle();
  a.adapter.write_arm_register({0, a.cqn});
  settle();
  EXPECT_EQ(a.events, 0);
  a.post(request);
  a.post(request);
  settle();
  EXPECT_EQ(a.events, 1);
}

TEST_F(AdapterTest, ReportsACompletionQueueOverrun) {
  for (std::uint32_t i = 0; i <= TestHost::kCqes; ++i) {
    EXPECT_TRUE(environment.violations().empty());
    a.post(with_opcode(MLX5_OPCODE_RDMA_WRITE, write(8)));
    settle();
  }
  EXPECT_EQ(environment.violations().at(0), "host 0: qp 1: the completion queue overran");
  EXPECT_EQ(a.errors, 1);
}

TEST_F(AdapterTest, ReportsALiveWqeThatIsOverwritten) {
  a.post(inlined(write(8)));
  run_for(100 * kMicrosecond);
  a.send_ring[40] ^= std::byte{1};
  b.post_receive();
  settle();
  EXPECT_EQ(environment.violations().at(0), "host 0: qp 1: WQE 0 was overwritten while live");
}

TEST_F(AdapterTest, ReportsADoorbellAheadOfItsRecord) {
  a.post(write(8));
  a.record.send_blocks = 0;
  settle();
  EXPECT_EQ(environment.violations().at(0), "host 0: qp 1: a doorbell is ahead of its record");
}

TEST_F(AdapterTest, TornMessageIsWholeByItsCompletion) {
  environment.set_adversity({.tear_placement = Adversity::kAlways});
  b.post_receive();
  a.post(write(4000));
  bool saw_end_before_start = false;
  while (b.poll().empty()) {
    saw_end_before_start |= b.memory[3999] != std::byte{0} && b.memory[0] == std::byte{0};
    run_for(10 * kNanosecond);
  }
  EXPECT_TRUE(saw_end_before_start);
  EXPECT_TRUE(has_copied(4000));
}

TEST(Adapter, SurvivesEveryFreedomAtOnceAndAlways) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    TestRig rig(seed);
    Adversity adversity;
    for (const Freedom& freedom : kFreedoms) adversity.*freedom.rate = Adversity::kAlways;
    rig.environment.set_adversity(adversity);
    for (int i = 0; i < 4; ++i) {
      rig.b.post_receive();
      rig.a.post_by_blueflame(rig.write(9000));
    }
    rig.settle();
    ASSERT_EQ(poll_syndromes(rig.a), Syndromes(4, kOk));
    ASSERT_EQ(poll_syndromes(rig.b), Syndromes(4, kOk));
    ASSERT_TRUE(rig.has_copied(9000));
  }
}

TEST_F(AdapterTest, SecondKernelIsRefused) { EXPECT_THROW(Kernel{environment}, std::logic_error); }

}  // namespace
}  // namespace weir::sim
