// The verbs backend, where an adapter or a kernel does what Soft-RoCE in the guest does not.
#include <cerrno>

#include "props/stand_in/backend_fixture.h"

namespace weir::stand_in {
namespace {

TEST_F(Backend, DepthsThatWereRoundedUpAreNotUsedForTheCompletionQueueHasNoRoom) {
  quirks.rounds_depths_up = true;
  const QueueSizes sizes = create(*resolve()).value();
  EXPECT_EQ(sizes.send_depth, kSizes.send_depth);
  EXPECT_EQ(sizes.receive_depth, kSizes.receive_depth);
}

TEST_F(Backend, ARefusalWithNoErrnoIsNotBlamedOnAMissingOperation) {
  quirks.refuses_queue_pairs = true;
  EXPECT_EQ(create(*resolve()).error().code(), std::errc::no_buffer_space);
}

TEST_F(Backend, ADeviceWithoutAtomicsStillGivesARegionWithAllOtherRights) {
  connect();
  ASSERT_FALSE(client_->info().device->limits().has_atomics);
  EXPECT_TRUE(client_->allocate(8, Access::kRemoteAll));
}

TEST_F(Backend, NoMoreFetchesAreOfferedThanTheDeviceServes) {
  const Pair pair = resolve();
  ASSERT_TRUE(create(*pair, {.fetch_depth = 4}));
  EXPECT_TRUE(pair->connect(std::array<std::byte, transport::kMaxPrivateDataBytes>{}));
}

TEST_F(Backend, NothingIsReadOfAFailedCompletionButItsIdStatusAndQueuePair) {
  connect();
  client_->disconnect();
  ASSERT_TRUE(send());
  const Completion completion = completion_of_send();
  EXPECT_EQ(completion.status, CompletionStatus::kFlushed);
  EXPECT_EQ(completion.kind, transport::CompletionKind::kRequest);
  EXPECT_EQ(completion.length, 0);
}

TEST_F(Backend, APostThatIsRefusedAfterTheEndIsAResetAndNoFailureOfTheDevice) {
  connect();
  client_->disconnect();
  server_->disconnect();
  for (const int answer : {-EINVAL, -EIO}) {
    quirks.answer_to_posts_in_error = answer;
    EXPECT_EQ(send().error().code(), std::errc::connection_reset);
    EXPECT_EQ(post_receive().error().code(), std::errc::connection_reset);
  }
}

TEST_F(Backend, AFatalEventFailsEveryQueuePairAndTheNextOneOpensTheDeviceAfresh) {
  connect();
  fail_newest_context();
  EXPECT_THAT(failures(std::errc::network_down),
              UnorderedElementsAre(client_->info().id, server_->info().id, queue_->id()));
  EXPECT_FALSE(client_->info().device->create_completion_queue(1));
  client_.reset();
  server_.reset();
  queue_.reset();

  connect();
  EXPECT_TRUE(carries_a_message());
}

TEST_F(Backend, AChangeOfUserFailsAcceptorsAndSetUpsAndLeavesConnections) {
  connect();
  const Pair late = request();
  quirks.sees_other_credentials = true;
  EXPECT_THAT(failures(std::errc::permission_denied),
              UnorderedElementsAre(acceptor_->id(), late->info().id));
  EXPECT_EQ(transport_.listen(kAnyPort).error().code(), std::errc::permission_denied);
  EXPECT_TRUE(carries_a_message());

  quirks = {};
  expect_no_event();  // The request is still there, so the channel is no longer watched.
}

TEST_F(Backend, AQueuePairThatAThreadWithOtherCredentialsDestroyedGetsNoEvent) {
  connect();
  quirks.sees_other_credentials = true;
  client_.reset();
  quirks = {};
  server_.reset();
  expect_no_event();
}

TEST_F(Backend, AnAcceptorThatAThreadWithOtherCredentialsDestroyedRefusesAndFreesItsPort) {
  quirks.sees_other_credentials = true;
  acceptor_.reset();
  quirks = {};
  const Pair pair = request();
  EXPECT_THAT(failures(std::errc::connection_refused), UnorderedElementsAre(pair->info().id));
  EXPECT_TRUE(transport_.listen(address_));
}

TEST_F(Backend, TheCompletionsOfADestroyedQueuePairStayThoughItsNumberIsUsedAgain) {
  quirks.reuses_numbers = true;
  connect();
  const std::uint32_t number = client_->info().number;
  ASSERT_TRUE(post_receive() && send());
  client_.reset();
  server_.reset();
  connect();
  ASSERT_EQ(client_->info().number, number);
  EXPECT_EQ(completion_of_send().status, CompletionStatus::kSuccess);
}

TEST_F(Backend, AnOverrunFailsTheQueueAndItsQueuePairsAndNoOthers) {
  quirks.survives_overruns = true;
  queue_capacity_ = 1;
  connect();
  const auto other_queue = client_->info().device->create_completion_queue(16).value();
  const Pair other = resolve();
  other->create(kSizes, *other_queue).value();
  ASSERT_TRUE(post_receive() && send());
  EXPECT_THAT(failures(std::errc::connection_aborted),
              UnorderedElementsAre(queue_->id(), client_->info().id, server_->info().id));
}

TEST_F(Backend, OnlyARegionThatAsksForItHasRelaxedOrdering) {
  connect();
  std::array<std::byte, 8> own{};
  const auto exposed = client_->expose(own).value();
  const auto strict = client_->allocate(8, Access::kRemoteWrite).value();
  EXPECT_EQ(regions_with(IBV_ACCESS_RELAXED_ORDERING), 0);
  const auto relaxed = client_->allocate(8, Access::kLocal, transport::Ordering::kRelaxed).value();
  EXPECT_EQ(regions_with(IBV_ACCESS_RELAXED_ORDERING), 1);
}

}  // namespace
}  // namespace weir::stand_in
