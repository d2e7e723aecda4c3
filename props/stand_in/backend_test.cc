// The verbs backend, where an adapter or a kernel does what Soft-RoCE in the guest does not.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "backends/linux/clock.h"
#include "backends/verbs/transport.h"
#include "props/stand_in/quirks.h"

namespace weir::stand_in {
namespace {

using namespace std::chrono_literals;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using transport::Completion;
using transport::EndpointId;
using transport::Event;
using transport::EventKind;
using Pair = std::unique_ptr<transport::QueuePair>;

constexpr transport::QueueSizes kSizes{.send_depth = 5, .receive_depth = 6};
const Address kAnyPort = Address::parse("127.0.0.1:0").value();

class Backend : public testing::Test {
 protected:
  ~Backend() override { quirks = {}; }

  Event expect(EventKind kind) {
    Event event = transport_.wait(os::monotonic_now() + 10s).value();
    EXPECT_EQ(event.kind, kind);
    return event;
  }

  // Takes all events, each of which must be a failure with that code.
  std::vector<EndpointId> failures(std::errc code) {
    std::vector<EndpointId> endpoints;
    // A wait whose deadline has passed looks once, and a look may find only a stale count.
    for (int look = 0; look < 20; ++look) {
      const std::optional<Event> event = transport_.wait({});
      if (!event) continue;
      EXPECT_EQ(event->kind, EventKind::kFailed);
      EXPECT_EQ(event->error.error().code(), code);
      endpoints.push_back(event->endpoint);
    }
    return endpoints;
  }

  void expect_no_event() { EXPECT_THAT(failures({}), IsEmpty()); }

  Pair resolve() {
    Pair pair = transport_.resolve(address_, {}).value();
    expect(EventKind::kRouteResolved);
    return pair;
  }

  Pair request() {
    Pair pair = resolve();
    pair->create(kSizes).value();
    pair->connect({}).value();
    return pair;
  }

  void connect() {
    client_ = request();
    server_ = expect(EventKind::kConnectRequest).queue_pair;
    server_->create(kSizes).value();
    server_->accept({}).value();
    expect(EventKind::kEstablished);
    expect(EventKind::kEstablished);
  }

  Status send() {
    transport::Batch batch(*client_, 1, 0);
    batch.add(transport::Send{.id = 7, .signalled = true});
    return batch.commit();
  }

  Status post_receive() { return server_->post_receives(std::array{transport::Receive{}}); }

  Completion completion_of_send() {
    Completion completion{};
    EXPECT_EQ(client_->poll({&completion, 1}).value(), 1);
    EXPECT_EQ(completion.id, 7);
    return completion;
  }

  verbs::Transport transport_;
  std::unique_ptr<transport::Acceptor> acceptor_ = transport_.listen(kAnyPort, 4).value();
  const Address address_ = acceptor_->local_address();
  Pair client_;
  Pair server_;
};

TEST_F(Backend, DepthsThatWereRoundedUpAreNotUsedForTheCompletionQueueHasNoRoom) {
  quirks.rounds_depths_up = true;
  const transport::QueueSizes sizes = resolve()->create(kSizes).value();
  EXPECT_EQ(sizes.send_depth, kSizes.send_depth);
  EXPECT_EQ(sizes.receive_depth, kSizes.receive_depth);
}

TEST_F(Backend, ARefusalWithNoErrnoIsNotBlamedOnAMissingOperation) {
  quirks.refuses_queue_pairs = true;
  EXPECT_EQ(resolve()->create(kSizes).error().code(), std::errc::no_buffer_space);
}

TEST_F(Backend, ADeviceWithoutAtomicsStillGivesARegionWithAllOtherRights) {
  connect();
  ASSERT_FALSE(client_->limits().has_atomics);
  EXPECT_TRUE(client_->allocate(8, transport::Access::kRemoteAll));
}

TEST_F(Backend, NoMoreFetchesAreOfferedThanTheDeviceServes) {
  const Pair pair = resolve();
  ASSERT_TRUE(pair->create({.fetch_depth = 4}));
  EXPECT_TRUE(pair->connect(std::array<std::byte, transport::kMaxPrivateDataBytes>{}));
}

TEST_F(Backend, NothingIsReadOfAFailedCompletionButItsIdAndStatus) {
  connect();
  client_->disconnect();
  ASSERT_TRUE(send());
  const Completion completion = completion_of_send();
  EXPECT_EQ(completion.status, transport::CompletionStatus::kFlushed);
  EXPECT_EQ(completion.kind, transport::CompletionKind::kRequest);
  EXPECT_EQ(completion.length, 0);
}

TEST_F(Backend, APostThatIsRefusedAfterTheEndIsAResetAndNoFailureOfTheDevice) {
  quirks.refuses_posts_in_error = true;
  connect();
  client_->disconnect();
  server_->disconnect();
  EXPECT_EQ(send().error().code(), std::errc::connection_reset);
  EXPECT_EQ(post_receive().error().code(), std::errc::connection_reset);
}

TEST_F(Backend, AFatalEventFailsEveryQueuePairAndTheNextOneOpensTheDeviceAfresh) {
  connect();
  fail_newest_context();
  EXPECT_THAT(failures(std::errc::network_down),
              UnorderedElementsAre(client_->id(), server_->id()));
  client_.reset();
  server_.reset();

  connect();
  ASSERT_TRUE(post_receive() && send());
  EXPECT_EQ(completion_of_send().status, transport::CompletionStatus::kSuccess);
}

TEST_F(Backend, AChangeOfUserFailsAcceptorsAndSetUpsAndLeavesConnections) {
  connect();
  const Pair late = request();
  quirks.sees_other_credentials = true;
  EXPECT_THAT(failures(std::errc::permission_denied),
              UnorderedElementsAre(acceptor_->id(), late->id()));
  EXPECT_EQ(transport_.listen(kAnyPort, 1).error().code(), std::errc::permission_denied);
  ASSERT_TRUE(post_receive() && send());
  EXPECT_EQ(completion_of_send().status, transport::CompletionStatus::kSuccess);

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
  EXPECT_THAT(failures(std::errc::connection_refused), UnorderedElementsAre(pair->id()));
  EXPECT_TRUE(transport_.listen(address_, 1));
}

}  // namespace
}  // namespace weir::stand_in
