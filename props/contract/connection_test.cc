// The promises of transport.h and queue_pair.h: listening, set-up, memory and teardown.
#include <algorithm>
#include <limits>
#include <set>

#include "props/contract/fixture.h"

namespace weir::contract {
namespace {

constexpr std::uint32_t kHuge = std::numeric_limits<std::uint32_t>::max();
constexpr std::size_t kPageBytes = 4096;

Data private_data_of(const Event& event) {
  return {event.private_data.begin(), event.private_data.end()};
}

Data padded(Data data) {
  data.resize(kMaxPrivateDataBytes);
  return data;
}

TEST_P(Contract, PortZeroPicksAFreePort) {
  listen();
  const auto second = server_host.transport.listen(server_host.address).value();
  EXPECT_NE(acceptor->local_address().port(), 0);
  EXPECT_NE(acceptor->local_address().port(), second->local_address().port());
  EXPECT_EQ(acceptor->local_address().with_port(0), server_host.address);
}

TEST_P(Contract, APortInUseIsCalledThatWhicheverSideIsTheWildcard) {
  Transport& transport = server_host.transport;
  const Address own = server_host.address;
  const Address wildcard = own.is_ipv6() ? Address::parse("[::]:0").value() : Address{};
  for (const Address& holder : {own, wildcard}) {
    acceptor = transport.listen(holder).value();
    for (const Address& second : {own, wildcard}) {
      SCOPED_TRACE(second.to_string() + " after " + holder.to_string());
      const Address taken = second.with_port(acceptor->local_address().port());
      EXPECT_EQ(transport.listen(taken).error().code(), std::errc::address_in_use);
      EXPECT_EQ(transport.resolve(client_host.address.with_port(1), taken).error().code(),
                std::errc::address_in_use);
    }
  }
}

TEST_P(Contract, OnlyTheHostsOwnAddressesCanBeListenedOn) {
  for (const char* foreign : {"203.0.113.77:0", "203.0.113.77:7471"}) {
    EXPECT_EQ(server_host.transport.listen(Address::parse(foreign).value()).error().code(),
              std::errc::address_not_available);
  }
}

TEST_P(Contract, ADestroyedAcceptorFreesItsPortAndLeavesItsConnections) {
  connect();
  const Address address = acceptor->local_address();
  acceptor.reset();
  EXPECT_TRUE(server_host.transport.listen(address));
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(Contract, ARequestToAClosedPortIsRefused) {
  resolve(client);
  acceptor.reset();
  client.create();
  Status status = client.pair->connect({});  // An iWARP driver may find out at once.
  if (status || !is_iwarp()) status = client_host.await(client.id(), EventKind::kFailed).error;
  EXPECT_EQ(status.error().code(), std::errc::connection_refused);
}

TEST_P(Contract, TheIpv6WildcardTakesBothFamilies) {
  acceptor = server_host.transport.listen(Address::parse("[::]:0").value()).value();
  connect();
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(Contract, OnlyAnAcceptorForIpv6AloneLeavesItsPortToIpv4) {
  Transport& transport = server_host.transport;
  for (const bool only_ipv6 : {false, true}) {
    const auto ipv6 = transport.listen(Address::parse("[::]:0").value(), only_ipv6).value();
    const Address ipv4 = Address{}.with_port(ipv6->local_address().port());
    EXPECT_EQ(static_cast<bool>(transport.listen(ipv4)), only_ipv6);
  }
}

TEST_P(Contract, EachEndKnowsBothAddressesBeforeItIsConnected) {
  server.pair = request(client).queue_pair;
  EXPECT_EQ(client.pair->info().peer, acceptor->local_address());
  EXPECT_EQ(server.pair->info().local, acceptor->local_address());
  EXPECT_EQ(server.pair->info().peer, client.pair->info().local);
  EXPECT_EQ(client.pair->info().local.with_port(0), client_host.address);
  EXPECT_NE(client.pair->info().local.port(), 0);
}

TEST_P(Contract, WithNoLocalAddressTheRouteChoosesOne) {
  listen();
  client.pair = client_host.transport.resolve(acceptor->local_address(), Address{}).value();
  client_host.await(client.id(), EventKind::kRouteResolved);
  EXPECT_FALSE(client.pair->info().local.is_wildcard());
  connect();
  EXPECT_TRUE(carries_a_message(server, client));
}

TEST_P(Contract, NoEndpointIdIsUsedTwice) {
  listen();
  resolve(client);
  std::set<EndpointId> ids;
  for (int i = 0; i < 10; ++i) {
    ids.insert(client.device().create_completion_queue(1).value()->id());
    ids.insert(client_host.transport.listen(client_host.address).value()->id());
    ids.insert(
        client_host.transport.resolve(acceptor->local_address(), Address{}).value()->info().id);
  }
  EXPECT_EQ(ids.size(), 30);
}

TEST_P(Contract, PrivateDataArrivesPaddedWithZeros) {
  Event asked = request(client, pattern(40, 1));
  EXPECT_EQ(private_data_of(asked), padded(pattern(40, 1)));
  server.pair = std::move(asked.queue_pair);
  EXPECT_EQ(private_data_of(establish(client, server, pattern(3, 2))), padded(pattern(3, 2)));
}

TEST_P(Contract, TheLongestPrivateDataArrivesWhole) {
  const Data longest = pattern(kMaxPrivateDataBytes);
  Event asked = request(client, longest);
  EXPECT_EQ(private_data_of(asked), longest);
  server.pair = std::move(asked.queue_pair);
  EXPECT_EQ(private_data_of(establish(client, server, longest)), longest);
}

TEST_P(Contract, DestroyingARequestRefusesIt) {
  request(client).queue_pair.reset();
  EXPECT_EQ(client_host.await(client.id(), EventKind::kFailed).error.error().code(),
            std::errc::connection_refused);
}

TEST_P(Contract, ARefusalCarriesPrivateData) {
  request(client).queue_pair->refuse(pattern(8));
  const Event refusal = client_host.await(client.id(), EventKind::kFailed);
  EXPECT_EQ(refusal.error.error().code(), std::errc::connection_refused);
  EXPECT_EQ(private_data_of(refusal), padded(pattern(8)));
}

TEST_P(Contract, DataMayArriveBeforeTheAcceptorHearsOfTheConnection) {
  server.pair = request(client).queue_pair;
  server.create();
  server.post_receive(1, server.local(0, 8));
  server.pair->accept({}).value();
  client_host.await(client.id(), EventKind::kEstablished);
  client.post(Send{.id = 2, .signalled = true}, client.put(0, pattern(8)));
  EXPECT_EQ(client.await_completion().status, CompletionStatus::kSuccess);
  EXPECT_EQ(server.await_completion().status, CompletionStatus::kSuccess);
  EXPECT_EQ(server.get(0, 8), pattern(8));
}

TEST_P(Contract, AnAcceptorThatConfirmsACompletionIsEstablishedOnce) {
  server.pair = request(client).queue_pair;
  server.create();
  server.post_receive(1);
  server.pair->accept({}).value();
  client_host.await(client.id(), EventKind::kEstablished);
  client.post(Send{});
  while (server.poll().empty()) server_host.runtime.pause();  // It reads no event meanwhile.
  server.pair->confirm_established();
  server_host.await(server.id(), EventKind::kEstablished);
  server.pair->confirm_established();
  EXPECT_FALSE(server_host.find(server.id(), EventKind::kEstablished, kQuiet));
  EXPECT_TRUE(carries_a_message(server, client));
}

TEST_P(Contract, EachEndMayChooseItsOwnFabricOptions) {
  const FabricOptions fabric{.traffic_class = 0x68, .ack_timeout = std::chrono::seconds(1)};
  listen();
  acceptor->set_fabric({.traffic_class = 0x20, .ack_timeout = std::chrono::milliseconds(100)});
  client.pair = client_host.transport.resolve(acceptor->local_address(), {}, fabric).value();
  client_host.await(client.id(), EventKind::kRouteResolved);
  connect();
  EXPECT_TRUE(carries_a_message(client, server));
  EXPECT_TRUE(carries_a_message(server, client));
}

TEST_P(Contract, DepthsThatFitAreGrantedAsAsked) {
  resolve(client);
  client.create({.send_depth = 9, .receive_depth = 13, .inline_bytes = 0});
  EXPECT_EQ(client.sizes.send_depth, 9);
  EXPECT_EQ(client.sizes.receive_depth, 13);
}

TEST_P(Contract, DepthsAreClampedToTheDeviceAndBothCanBeTheLargest) {
  resolve(client);
  client.create({.send_depth = kHuge, .receive_depth = kHuge, .inline_bytes = 0});
  EXPECT_EQ(client.sizes.send_depth, client.limits().max_queue_depth);
  EXPECT_EQ(client.sizes.receive_depth, client.limits().max_queue_depth);
  connect();
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(Contract, ARefusedInlineSizeIsRetriedAndWhatIsGrantedWorks) {
  resolve(client);
  client.create({.send_depth = 8, .receive_depth = 8, .inline_bytes = Batch::kMaxInlineBytes});
  connect();
  const Data data = pattern(std::min(client.sizes.inline_bytes, Batch::kMaxInlineBytes));
  server.post_receive(1, server.local(0, Batch::kMaxInlineBytes));
  client.post(Send{}, Inline{data});
  EXPECT_EQ(server.await_completion().length, data.size());
  EXPECT_EQ(server.get(0, data.size()), data);
}

TEST_P(Contract, ARegionIsZeroExactAndOnPagesOfItsOwn) {
  resolve(client);
  client.create();
  std::vector<std::unique_ptr<Region>> regions;
  std::set<std::uintptr_t> pages;
  for (const std::size_t size : {1, 1, 33, 4096, 5003, 1}) {
    regions.push_back(client.pair->allocate(size, Access::kLocal).value());
    const std::span<std::byte> bytes = regions.back()->bytes();
    EXPECT_EQ(Data(bytes.begin(), bytes.end()), Data(size));
    const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
    for (auto page = start / kPageBytes; page <= (start + size - 1) / kPageBytes; ++page) {
      EXPECT_TRUE(pages.insert(page).second);
    }
    std::ranges::fill(bytes, std::byte{0xff});
  }
  regions.clear();
  EXPECT_EQ(client.pair->allocate(1, Access::kLocal).value()->bytes()[0], std::byte{0});
}

TEST_P(Contract, PastTheLockedMemoryLimitOnlyThatAllocationFails) {
  connect();
  testbed->limit_locked_memory(Side::kClient, 4 << 20);
  EXPECT_EQ(client.pair->allocate(8 << 20, Access::kLocal).error().code(),
            std::errc::not_enough_memory);
  // Together these are far past the limit, so each must give its pages back.
  for (int i = 0; i < 8; ++i) EXPECT_TRUE(client.pair->allocate(1 << 20, Access::kLocal));
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(Contract, TheAcceptorHearsOfADisconnect) {
  connect();
  client.pair->disconnect();
  EXPECT_TRUE(server_host.find(server.id(), EventKind::kDisconnected, kPatience));
}

TEST_P(Contract, TheConnectorHearsOfADisconnect) {
  connect();
  server.pair->disconnect();
  EXPECT_TRUE(client_host.find(client.id(), EventKind::kDisconnected, kPatience));
}

TEST_P(Contract, DestroyingAQueuePairDisconnectsIt) {
  connect();
  client.region.reset();
  client.pair.reset();
  EXPECT_TRUE(server_host.find(server.id(), EventKind::kDisconnected, kPatience));
}

TEST_P(Contract, AnOrderlyCloseComesBehindTheBytesAndBothEndsHearOfIt) {
  connect();
  server.post_receive(1, server.local(0, kRegionBytes));
  client.post(Send{.signalled = true}, client.put(0, pattern(kRegionBytes)));
  ASSERT_EQ(client.await_completion().status, CompletionStatus::kSuccess);
  if (client.pair->start_orderly_close()) {
    EXPECT_TRUE(client_host.find(client.id(), EventKind::kDisconnected, kPatience));
  } else {
    EXPECT_FALSE(is_iwarp());
  }
  client.pair->disconnect();
  EXPECT_TRUE(server_host.find(server.id(), EventKind::kDisconnected, kPatience));
  EXPECT_EQ(server.await_completion().status, CompletionStatus::kSuccess);
  EXPECT_TRUE(server.get(0, kRegionBytes) == pattern(kRegionBytes));
}

TEST_P(Contract, DisconnectMayBeCalledAtEveryStageAndAgain) {
  listen();
  for (int steps = 0; steps <= 6; ++steps) {
    End near(client_host);
    End far(server_host);
    near.pair = client_host.transport.resolve(acceptor->local_address(), Address{}).value();
    if (steps > 0) client_host.await(near.id(), EventKind::kRouteResolved);
    if (steps > 1) near.create();
    if (steps > 2) far.pair = request(near).queue_pair;
    if (steps > 3) far.create();
    if (steps == 5) far.pair->accept({}).value();
    if (steps == 6) establish(near, far);
    for (End* end : {&near, &far, &near, &far}) {
      if (end->pair) end->pair->disconnect();
    }
    client_host.sleep_for(kQuiet);  // Late events meet the disconnected ends.
    server_host.sleep_for(kQuiet);
  }
  connect();
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(Contract, AnAcceptorWhoseConnectorGaveUpIsTold) {
  server.pair = request(client).queue_pair;
  server.create();
  client.destroy();
  // Either accept() finds out, or an event follows.
  bool told = !server.pair->accept({});
  const Time deadline = server_host.runtime.now() + kPatience;
  while (!told && server_host.runtime.now() < deadline) {
    client_host.sleep_for({});  // On iWARP, an attempt ends only as its answer is read.
    told = server_host.find(server.id(), EventKind::kFailed, kQuiet) ||
           server_host.find(server.id(), EventKind::kDisconnected, {});
  }
  EXPECT_TRUE(told);
}

}  // namespace
}  // namespace weir::contract
