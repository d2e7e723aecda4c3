// The stand-in refuses what an adapter would, or the tests on it would prove little.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

namespace weir::stand_in {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr unsigned kDepth = 4;

struct End {
  End() {
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq = queue;
    attributes.cap = {kDepth, kDepth, 1, 1, 16};
    attributes.qp_type = IBV_QPT_RC;
    pair = ibv_create_qp(domain, &attributes);
  }

  ~End() {
    ibv_destroy_qp(pair);
    if (region != nullptr) ibv_dereg_mr(region);
    ibv_destroy_cq(queue);
    ibv_destroy_comp_channel(channel);
    ibv_dealloc_pd(domain);
    ibv_close_device(context);
  }

  void connect(const End& peer) const {
    ibv_qp_attr attributes{};
    attributes.dest_qp_num = peer.pair->qp_num;
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      attributes.qp_state = state;
      ASSERT_EQ(ibv_modify_qp(pair, &attributes, IBV_QP_STATE), 0);
    }
  }

  int post_receive() const {
    ibv_recv_wr request{};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(pair, &request, &refused);
  }

  std::vector<ibv_wc_status> poll() const {
    std::vector<ibv_wc_status> statuses;
    for (ibv_wc completion; ibv_poll_cq(queue, 1, &completion) == 1;) {
      statuses.push_back(completion.status);
    }
    return statuses;
  }

  bool has_event() const {
    pollfd entry{channel->fd, POLLIN, 0};
    return ::poll(&entry, 1, 0) == 1;
  }

  std::array<char, 32> memory{};
  ibv_context* context = ibv_open_device(ibv_get_device_list(nullptr)[0]);
  ibv_pd* domain = ibv_alloc_pd(context);
  ibv_comp_channel* channel = ibv_create_comp_channel(context);
  ibv_cq* queue = ibv_create_cq(context, 2 * kDepth, nullptr, channel, 0);
  ibv_mr* region = ibv_reg_mr(domain, memory.data(), memory.size(),
                              IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  ibv_qp* pair = nullptr;
};

class StandIn : public testing::Test {
 protected:
  StandIn() {
    a_.connect(b_);
    b_.connect(a_);
    a_.memory.fill('a');
    write_.sg_list = &piece_;
    write_.num_sge = 1;
    write_.opcode = IBV_WR_RDMA_WRITE;
    write_.send_flags = IBV_SEND_SIGNALED;
    write_.wr.rdma = {reinterpret_cast<std::uintptr_t>(b_.memory.data()), b_.region->rkey};
  }

  int post() {
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(a_.pair, &write_, &refused);
  }

  void expect_refusal(ibv_wc_status status) {
    ASSERT_EQ(post(), 0);
    ASSERT_EQ(post(), 0);
    EXPECT_THAT(a_.poll(), ElementsAre(status, IBV_WC_WR_FLUSH_ERR));
    EXPECT_THAT(b_.memory, testing::Each(0));
  }

  End a_;
  End b_;
  ibv_sge piece_{reinterpret_cast<std::uintptr_t>(a_.memory.data()), 32, a_.region->lkey};
  ibv_send_wr write_{};
};

TEST_F(StandIn, AWriteIsACopyAndACompletion) {
  ASSERT_EQ(post(), 0);
  EXPECT_THAT(b_.memory, testing::Each('a'));
  EXPECT_THAT(a_.poll(), ElementsAre(IBV_WC_SUCCESS));
  EXPECT_THAT(b_.poll(), IsEmpty());
}

TEST_F(StandIn, RefusesAWritePastTheRegion) {
  ++write_.wr.rdma.remote_addr;
  expect_refusal(IBV_WC_REM_ACCESS_ERR);
}

TEST_F(StandIn, RefusesTheKeyOfAnotherDomain) {
  write_.wr.rdma = {piece_.addr, a_.region->rkey};
  expect_refusal(IBV_WC_REM_ACCESS_ERR);
}

TEST_F(StandIn, RefusesAStaleKey) {
  ibv_dereg_mr(std::exchange(b_.region, nullptr));
  expect_refusal(IBV_WC_REM_ACCESS_ERR);
}

TEST_F(StandIn, RefusesARegionThatIsOnlyLocal) {
  ibv_dereg_mr(b_.region);
  b_.region = ibv_reg_mr(b_.domain, b_.memory.data(), b_.memory.size(), IBV_ACCESS_LOCAL_WRITE);
  write_.wr.rdma.rkey = b_.region->rkey;
  expect_refusal(IBV_WC_REM_ACCESS_ERR);
}

TEST_F(StandIn, RefusesAWrongLocalKey) {
  piece_.lkey = b_.region->lkey;
  expect_refusal(IBV_WC_LOC_PROT_ERR);
}

TEST_F(StandIn, AFailedCompletionHasGarbageInItsOtherFields) {
  piece_.lkey = 0;
  ASSERT_EQ(post(), 0);
  ibv_wc completion{};
  ASSERT_EQ(ibv_poll_cq(a_.queue, 1, &completion), 1);
  EXPECT_NE(completion.opcode, IBV_WC_RDMA_WRITE);
  EXPECT_GT(completion.byte_len, piece_.length);
}

TEST_F(StandIn, RefusesRightsThatNoAdapterLikeItGives) {
  constexpr unsigned kAtomics = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  EXPECT_EQ(ibv_reg_mr(a_.domain, a_.memory.data(), 8, IBV_ACCESS_REMOTE_WRITE), nullptr);
  EXPECT_EQ(ibv_reg_mr(a_.domain, a_.memory.data(), 8, kAtomics), nullptr);
}

TEST_F(StandIn, RefusesTooMuchInlineData) {
  write_.send_flags |= IBV_SEND_INLINE;
  EXPECT_EQ(post(), EINVAL);
}

TEST_F(StandIn, SendSlotsReturnOnlyWhenACompletionIsPolled) {
  write_.send_flags = 0;
  for (unsigned i = 1; i < kDepth; ++i) ASSERT_EQ(post(), 0);
  write_.send_flags = IBV_SEND_SIGNALED;
  ASSERT_EQ(post(), 0);
  EXPECT_EQ(post(), ENOMEM);
  EXPECT_THAT(a_.poll(), ElementsAre(IBV_WC_SUCCESS));
  for (unsigned i = 0; i < kDepth; ++i) EXPECT_EQ(post(), 0);
}

TEST_F(StandIn, TheReceiveQueueHasADepth) {
  for (unsigned i = 0; i < kDepth; ++i) ASSERT_EQ(b_.post_receive(), 0);
  EXPECT_EQ(b_.post_receive(), ENOMEM);
}

TEST_F(StandIn, AMessageWaitsForAReceiveWithItsInlineData) {
  write_.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  write_.send_flags |= IBV_SEND_INLINE;
  piece_.length = 1;
  ASSERT_EQ(post(), 0);
  a_.memory[0] = 'z';
  EXPECT_THAT(a_.poll(), IsEmpty());

  ASSERT_EQ(b_.post_receive(), 0);
  EXPECT_EQ(b_.memory[0], 'a');
  EXPECT_THAT(a_.poll(), ElementsAre(IBV_WC_SUCCESS));
  EXPECT_THAT(b_.poll(), ElementsAre(IBV_WC_SUCCESS));
}

TEST_F(StandIn, ArmingAnnouncesOnlyTheNextCompletion) {
  ASSERT_EQ(post(), 0);
  ibv_req_notify_cq(a_.queue, 0);
  EXPECT_FALSE(a_.has_event());
  ASSERT_EQ(post(), 0);
  ASSERT_EQ(post(), 0);

  ibv_cq* queue = nullptr;
  void* tag = nullptr;
  ASSERT_EQ(ibv_get_cq_event(a_.channel, &queue, &tag), 0);
  ibv_ack_cq_events(queue, 1);
  EXPECT_FALSE(a_.has_event());
}

TEST(StandInManager, RefusesWhatARequestCannotCarry) {
  rdma_event_channel* const channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  ASSERT_EQ(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), 0);
  const std::array<char, 57> data{};
  rdma_conn_param request{};
  request.private_data = data.data();
  request.private_data_len = 57;
  EXPECT_EQ(rdma_connect(id, &request), -1);
  request.private_data_len = 56;
  request.initiator_depth = 1;
  EXPECT_EQ(rdma_connect(id, &request), -1);
  request.initiator_depth = 0;
  EXPECT_EQ(rdma_connect(id, &request), 0);
  rdma_destroy_id(id);
  rdma_destroy_event_channel(channel);
}

TEST(StandInDeathTest, NothingMayBeDestroyedWhileItIsInUse) {
  const End end;
  EXPECT_DEATH(ibv_destroy_cq(end.queue), "work_queues");
  EXPECT_DEATH(ibv_destroy_comp_channel(end.channel), "queues");
  EXPECT_DEATH(ibv_close_device(end.context), "users");
  EXPECT_DEATH((ibv_destroy_qp(end.pair), ibv_dealloc_pd(end.domain)), "regions");
}

}  // namespace
}  // namespace weir::stand_in
