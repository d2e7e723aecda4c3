// The verbs backend's set-up and teardown, on fabrics and kernels that the guest does not have.
#include <atomic>
#include <functional>
#include <future>
#include <thread>

#include "props/stand_in/backend_fixture.h"

namespace weir::stand_in {
namespace {

TEST_F(Backend, ABurstOfUnreadRequestsLosesNone) {
  quirks.drops_past_backlog = true;
  queue_capacity_ = 8192;
  std::vector<Pair> burst(300);
  for (Pair& pair : burst) create(*(pair = resolve())).value();
  for (const Pair& pair : burst) pair->connect({}).value();
  std::vector<Event> requests(burst.size());
  for (Event& event : requests) event = expect(EventKind::kConnectRequest);
}

TEST_F(Backend, AnAcceptorListensAnewWhenItsAddressMoves) {
  move_address_of_listener(address_.port());
  expect_no_event();
  connect();
  EXPECT_TRUE(carries_a_message());
}

TEST_F(Backend, AnAcceptorThatCannotListenAnewFails) {
  quirks.has_lost_its_addresses = true;
  move_address_of_listener(address_.port());
  EXPECT_THAT(failures(std::errc::address_not_available), UnorderedElementsAre(acceptor_->id()));
}

TEST_F(Backend, ARequestThatMeetsAStaleConnectionGoesAgainAsItWas) {
  quirks.stale_connections = 2;
  client_ = request({.traffic_class = 0x68});
  Event repeated = expect(EventKind::kConnectRequest);
  server_ = std::move(repeated.queue_pair);
  ASSERT_TRUE(server_);
  EXPECT_EQ(repeated.private_data[0], kGreeting[0]);
  EXPECT_EQ(server_->info().peer, client_->info().local);
  ASSERT_TRUE(create(*server_) && server_->accept({}));
  expect(EventKind::kEstablished);
  EXPECT_EQ(settings_of(server_).traffic_class, 0x68);
  EXPECT_TRUE(carries_a_message());
}

TEST_F(Backend, APeerThatAlwaysCallsItStaleIsGivenUp) {
  quirks.stale_connections = 100;
  client_ = request();
  EXPECT_EQ(expect(EventKind::kFailed).error.error().code(), std::errc::connection_refused);
  EXPECT_EQ(quirks.stale_connections, 96);
}

TEST_F(Backend, ALoopbackOrWildcardPeerIsRefusedBeforeAnyLookUp) {
  for (const char* peer :
       {"127.0.0.1:7", "127.9.9.9:7", "[::1]:7", "[::ffff:127.0.0.1]:7", "0.0.0.0:7", "[::]:7"}) {
    EXPECT_EQ(transport_.resolve(Address::parse(peer).value(), {}).error().code(),
              std::errc::host_unreachable)
        << peer;
  }
}

TEST_F(Backend, ALoopbackListenerIsNotOpenedToTheFabric) {
  for (const char* local : {"127.0.0.1:0", "[::1]:0"}) {
    EXPECT_EQ(transport_.listen(Address::parse(local).value()).error().code(),
              std::errc::address_not_available)
        << local;
  }
}

TEST_F(Backend, AnAcceptorThatIsSureNeedNotWaitForTheLastMessage) {
  quirks.loses_ready_to_use = true;
  connect();
  ASSERT_TRUE(carries_a_message());
  expect_no_event();
  server_->confirm_established();
  server_->confirm_established();
  EXPECT_EQ(expect(EventKind::kEstablished).endpoint, server_->info().id);
  expect_no_event();
}

TEST_F(Backend, BothEndsTakeTheOptionsThatBothAdaptersHave) {
  quirks.ece_options = 0b011;
  client_ = request();
  quirks.ece_options = 0b110;
  accept();
  EXPECT_EQ(settings_of(client_).ece_options, 0b010);
  EXPECT_EQ(settings_of(server_).ece_options, 0b010);
}

TEST_F(Backend, AnAcceptorHasItsListenersTrafficClassOrElseItsConnectors) {
  const auto classes = [&](const FabricOptions& connectors) {
    client_.reset();
    server_.reset();
    connect(connectors);
    return std::pair<int, int>(settings_of(client_).traffic_class,
                               settings_of(server_).traffic_class);
  };
  EXPECT_EQ(classes({.traffic_class = 0x68}), std::pair(0x68, 0x68));
  acceptor_->set_fabric({.traffic_class = 0x28});
  EXPECT_EQ(classes({}), std::pair(0, 0x28));
  acceptor_.reset();
  acceptor_ = transport_.listen(address_, false, {.traffic_class = 0}).value();
  EXPECT_EQ(classes({.traffic_class = 0x68}), std::pair(0x68, 0));
}

TEST_F(Backend, EachEndHasItsOwnAckTimeout) {
  connect({.ack_timeout = 10s});
  EXPECT_EQ(settings_of(client_).timeout_exponent, 22);
  EXPECT_EQ(settings_of(server_).timeout_exponent, 17);
}

TEST_F(Backend, OnInfiniBandTheSubnetManagersLongerTimeoutHoldsUnlessOneIsChosen) {
  quirks.link = Link::kInfiniBand;
  acceptor_->set_fabric({.ack_timeout = 1ms});
  connect();
  EXPECT_EQ(settings_of(client_).timeout_exponent, kPathTimeoutExponent);
  EXPECT_EQ(settings_of(server_).timeout_exponent, 8);
}

TEST_F(Backend, OffIwarpACloseNeedsNoWait) {
  connect();
  EXPECT_FALSE(client_->start_orderly_close());
  EXPECT_TRUE(carries_a_message());
}

class Iwarp : public Backend {
 protected:
  Iwarp() { quirks.link = Link::kIwarp; }
};

TEST_F(Iwarp, AnAttemptThatIsGivenUpIsKeptUntilItsHandshakeEnds) {
  int destroyed = 0;
  quirks.before_slow_call = [&](std::string_view name) {
    if (name == "ibv_destroy_qp") ++destroyed;
  };
  request().reset();  // A call that would block ends the process.
  queue_.reset();
  EXPECT_EQ(destroyed, 0);
  expect(EventKind::kConnectRequest);
  expect_no_event();
  EXPECT_EQ(destroyed, 1);
  quirks.before_slow_call = nullptr;
}

TEST_F(Iwarp, AnAttemptThatWasDisconnectedEndsTheConnectionThatComesOfIt) {
  client_ = request();
  client_->disconnect();
  accept();
  EXPECT_EQ(expect(EventKind::kDisconnected).endpoint, server_->info().id);
}

TEST_F(Iwarp, AnOrderlyCloseDeliversWhatTcpStillHas) {
  quirks.leaves_bytes_to_tcp = true;
  connect();
  ASSERT_TRUE(carries_a_message());
  ASSERT_TRUE(client_->start_orderly_close());
  expect(EventKind::kDisconnected);
  expect(EventKind::kDisconnected);
  client_->disconnect();
  EXPECT_EQ(completions_of(server_->info().number).size(), 1);
  EXPECT_FALSE(server_->start_orderly_close());  // It has had its event.
}

TEST_F(Iwarp, ADisconnectAloneDropsIt) {
  quirks.leaves_bytes_to_tcp = true;
  connect();
  ASSERT_TRUE(carries_a_message());
  client_->disconnect();
  EXPECT_THAT(completions_of(server_->info().number), IsEmpty());
}

TEST_F(Iwarp, AClosedPortIsARefusalThoughConnectItselfReportsIt) {
  const Pair pair = resolve();
  create(*pair).value();
  acceptor_.reset();
  EXPECT_EQ(pair->connect({}).error().code(), std::errc::connection_refused);
}

class SlowCall : public Backend {
 protected:
  // Whether `other` gets done while a thread that runs `slow` stands in the call of that name.
  static bool lets_pass(std::string_view name, const std::function<void()>& slow,
                        const std::function<void()>& other) {
    std::promise<void> entered;
    std::promise<void> done;
    std::atomic<bool> is_first = true;
    bool passed = false;
    quirks.before_slow_call = [&](std::string_view called) {
      if (called != name || !is_first.exchange(false)) return;
      entered.set_value();
      passed = done.get_future().wait_for(10s) == std::future_status::ready;
    };
    std::thread thread(slow);
    entered.get_future().wait();
    other();
    done.set_value();
    thread.join();
    quirks.before_slow_call = nullptr;
    return passed;
  }

  void listen_and_close() { transport_.listen(kAnyPort).value(); }
};

TEST_F(SlowCall, OfTheConnectionManagerDelaysNoCompletionEvent) {
  connect();
  transport::EventReader completions = reader_of(transport_.completion_events());
  EXPECT_TRUE(lets_pass(
      "rdma_destroy_id", [&] { acceptor_.reset(); },
      [&] {
        EXPECT_TRUE(queue_->arm() && post_receive() && send());
        EXPECT_EQ(next_event(completions).endpoint, queue_->id());
      }));
}

TEST_F(SlowCall, ThatChangesAStateDelaysNoOtherEndpoint) {
  const auto other = [&] { listen_and_close(); };
  client_ = resolve();
  EXPECT_TRUE(lets_pass(
      "ibv_modify_qp", [&] { create(*client_).value(); }, other));
  client_->connect({}).value();
  server_ = expect(EventKind::kConnectRequest).queue_pair;
  create(*server_).value();
  EXPECT_TRUE(lets_pass(
      "ibv_modify_qp", [&] { server_->accept({}).value(); }, other));
  EXPECT_TRUE(lets_pass(
      "ibv_modify_qp", [&] { expect(EventKind::kEstablished); }, other));
  EXPECT_TRUE(lets_pass(
      "ibv_modify_qp", [&] { client_->disconnect(); }, other));
  EXPECT_TRUE(lets_pass(
      "ibv_destroy_qp", [&] { client_.reset(); }, other));
}

TEST_F(SlowCall, ThatAsksForARouteDelaysNoOtherEndpoint) {
  EXPECT_TRUE(lets_pass(
      "rdma_resolve_route", [&] { resolve(); }, [&] { listen_and_close(); }));
}

}  // namespace
}  // namespace weir::stand_in
