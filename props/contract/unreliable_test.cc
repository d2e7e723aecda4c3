// The UC and UD services. Tests that need a message to arrive are for a fabric that loses nothing.
#include <array>
#include <functional>
#include <utility>

#include "core/transport/datagram_batch.h"
#include "props/contract/fixture.h"

namespace weir::contract {
namespace {

using enum CompletionStatus;

class Unreliable : public Contract {
 protected:
  [[nodiscard]] virtual Service service() const { return Service::kUnreliable; }

  void SetUp() override {
    resolve(client);
    if (is_iwarp() || !testbed->has_unreliable_services())
      GTEST_SKIP() << "the device has only the reliable service";
    connect_as(service(), client, server, 1, 1);
  }
};

class Datagram : public Unreliable {
 protected:
  [[nodiscard]] Service service() const override { return Service::kDatagram; }

  static DatagramBatch batch_of(const End& end) {
    return {end.verbs(), end.sizes.send_depth, end.sizes.inline_bytes};
  }

  // Returns once it has left.
  template <typename Source>
  static void send(End& from, const Destination& destination, Source data) {
    DatagramBatch batch = batch_of(from);
    batch.begin(9, true);
    batch.set_destination(destination);
    batch.set_data(data);
    batch.commit().value();
    EXPECT_EQ(from.await_completion().status, kSuccess);
  }

  static void expect_datagram(End& end) { end.post_receive(1, end.local(0, kRegionBytes)); }

  static Data next_datagram(End& end) {
    const Completion completion = end.await_completion();
    EXPECT_EQ(completion.status, kSuccess);
    EXPECT_EQ(completion.kind, CompletionKind::kReceivedSend);
    return end.get(kDatagramHeaderBytes, completion.length - kDatagramHeaderBytes);
  }

  [[nodiscard]] Destination to_server() const { return client.verbs().peer_destination().value(); }
};

INSTANTIATE_TEST_SUITE_P(, Unreliable, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, Datagram, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

#define NEEDS_DELIVERY() \
  if (testbed->may_lose_packets()) GTEST_SKIP() << "this fabric may lose the message"

TEST_P(Contract, AServiceThatTheDeviceLacksIsUnsupported) {
  if (client_host.transport.is_local()) GTEST_SKIP() << "its queue pairs have no other verbs";
  for (const Service service : {Service::kUnreliable, Service::kDatagram}) {
    resolve(client);
    client.queue = client.device().create_completion_queue(64).value();
    const bool is_lacking = is_iwarp() || !testbed->has_unreliable_services();
    EXPECT_EQ(client.verbs().create(kSizes, *client.queue, service).error().code(),
              is_lacking ? std::errc::operation_not_supported : std::errc{});
    client.destroy();
  }
}

TEST_P(Contract, AReliableQueuePairTakesNoDatagram) {
  if (client_host.transport.is_local()) GTEST_SKIP() << "its queue pairs have no other verbs";
  connect();
  EXPECT_EQ(client.verbs().peer_destination().error().code(), std::errc::operation_not_supported);
  Datagrams batch(client.verbs(), 1, 0);
  batch.add(DatagramSend{});
  EXPECT_EQ(batch.commit().error().code(), std::errc::operation_not_supported);
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(Unreliable, CarriesSendsAndWritesInOrder) {
  NEEDS_DELIVERY();
  server.post_receive(1, server.local(0, 10'000));
  server.post_receive(2);
  Batch batch = client.batch();
  batch.add(Send{}, client.put(0, pattern(9000, 1)));
  batch.add(Write{.target = server.remote(10'000)}, client.put(10'000, pattern(9000, 2)));
  batch.add(
      WriteWithImm{
          .id = 5, .target = server.remote(20'000), .immediate = 0x01020304, .signalled = true},
      client.put(20'000, pattern(9000, 3)));
  batch.commit().value();

  const std::vector<Completion> received = server.await_completions(2);
  EXPECT_TRUE(all_are(kSuccess, received));
  EXPECT_EQ(received[0].length, 9000);
  EXPECT_EQ(received[1].immediate, 0x01020304);
  for (std::size_t i = 0; i < 3; ++i) EXPECT_EQ(server.get(i * 10'000, 9000), pattern(9000, i + 1));
  EXPECT_EQ(client.await_completion().id, 5);
  EXPECT_TRUE(carries_a_message(server, client));
}

TEST_P(Unreliable, CarriesInlineDataFromOneBufferAndFromAList) {
  NEEDS_DELIVERY();
  const Data data = pattern(client.sizes.inline_bytes);
  const std::array pieces{std::span(data).first(data.size() / 3),
                          std::span(data).subspan(data.size() / 3)};
  server.post_receive(1, server.local(0, 2000));
  server.post_receive(2, server.local(2000, 2000));
  client.post(Send{}, Inline{data});
  client.post(Send{}, InlineList{pieces});
  EXPECT_TRUE(all_are(kSuccess, server.await_completions(2)));
  EXPECT_EQ(server.get(0, data.size()), data);
  EXPECT_EQ(server.get(2000, data.size()), data);
}

TEST_P(Unreliable, WhatArrivesIsWholeInOrderAndArrivesOnce) {
  constexpr std::uint32_t kCount = 12;
  constexpr std::uint32_t kBytes = 9000;
  for (std::size_t i = 0; i < kCount; ++i) server.post_receive(i, server.local(i * kBytes, kBytes));
  for (std::uint32_t i = 0; i < kCount; ++i) {
    client.post(Send{.signalled = true},
                client.put(std::size_t{i} * kBytes, pattern(kBytes - i, i)));
  }
  EXPECT_TRUE(all_are(kSuccess, client.await_completions(kCount)));
  server_host.sleep_for(kQuiet);

  std::uint32_t last_length = kBytes + 1;
  for (const Completion& each :
       testbed->may_lose_packets() ? server.poll() : server.await_completions(kCount)) {
    ASSERT_EQ(each.status, kSuccess);
    EXPECT_LT(each.length, std::exchange(last_length, each.length));
    EXPECT_EQ(server.get(each.id * kBytes, each.length),
              pattern(each.length, kBytes - each.length));
  }
}

TEST_P(Unreliable, ASendThatFindsNoReceiveSucceedsAndIsDropped) {
  NEEDS_DELIVERY();
  client.post(Send{.signalled = true}, client.put(0, pattern(10)));
  EXPECT_EQ(client.await_completion().status, kSuccess);
  EXPECT_TRUE(server.stays_quiet());
  EXPECT_TRUE(carries_a_message(client, server));
}

TEST_P(Unreliable, AWriteWithTheWrongKeySucceedsAndIsDropped) {
  client.post(
      Write{.target = {server.remote(0).address, server.remote(0).key ^ 0x5500}, .signalled = true},
      client.put(0, pattern(10)));
  EXPECT_EQ(client.await_completion().status, kSuccess);
  server_host.sleep_for(kQuiet);
  EXPECT_EQ(server.get(0, 10), Data(10));
}

TEST_P(Unreliable, TakesNoFetch) {
  EXPECT_EQ(client.sizes.fetch_depth, 0);
  ReliableBatch batch(client.verbs(), 1, 0);
  batch.add(Read{.target = server.remote(0), .signalled = true}, client.local(0, 8));
  EXPECT_EQ(batch.commit().error().code(), std::errc::operation_not_supported);
  EXPECT_TRUE(client.stays_quiet());
}

TEST_P(Datagram, ArrivesBehindRoomForAHeaderAtEverySizeUpToTheMtuAndBothWays) {
  NEEDS_DELIVERY();
  for (const std::uint32_t length : {0U, 1U, 255U, to_server().max_bytes}) {
    expect_datagram(server);
    send(client, to_server(), client.put(0, pattern(length, length)));
    EXPECT_EQ(next_datagram(server), pattern(length, length));
  }
  expect_datagram(client);
  send(server, server.verbs().peer_destination().value(), server.put(0, pattern(50)));
  EXPECT_EQ(next_datagram(client), pattern(50));
}

TEST_P(Datagram, TakesEachKindOfDataBeforeOrAfterItsDestination) {
  NEEDS_DELIVERY();
  const Data data = pattern(client.sizes.inline_bytes);
  const std::array pieces{std::span(data).first(data.size() / 3),
                          std::span(data).subspan(data.size() / 3)};
  const auto both_orders = [&](auto source) {
    expect_datagram(server);
    send(client, to_server(), source);
    EXPECT_EQ(next_datagram(server), data);

    server.put(0, Data(2000));
    expect_datagram(server);
    DatagramBatch batch = batch_of(client);
    batch.begin(1);
    batch.set_data(source);
    batch.set_destination(to_server());
    batch.commit().value();
    EXPECT_EQ(next_datagram(server), data);
    server.put(0, Data(2000));
  };
  both_orders(client.put(0, data));
  both_orders(Inline{data});
  both_orders(InlineList{pieces});
}

TEST_P(Datagram, ARequestThatIsIncompleteOrTooLongPostsNothingOfItsBatch) {
  expect_datagram(server);
  DatagramBatch batch = batch_of(client);
  const auto error_of = [&](const std::function<void()>& second) {
    batch.begin(1, true);
    batch.set_destination(to_server());
    batch.set_data(LocalBuffer{});
    batch.begin(2, true);
    second();
    return batch.commit().error().code();
  };
  const auto data = [&] { batch.set_data(client.local(0, 1)); };
  const auto destination = [&] { batch.set_destination(to_server()); };
  constexpr std::errc kIncomplete = std::errc::destination_address_required;

  EXPECT_EQ(error_of([] {}), kIncomplete);
  EXPECT_EQ(error_of(data), kIncomplete);
  EXPECT_EQ(error_of(destination), kIncomplete);
  EXPECT_EQ(error_of([&] { data(), batch.set_destination({}); }), kIncomplete);
  EXPECT_EQ(error_of([&] { data(), batch.begin(3), data(), destination(); }), kIncomplete);
  EXPECT_EQ(error_of([&] { data(), data(), destination(); }), std::errc::invalid_argument);
  EXPECT_EQ(error_of([&] { data(), destination(), destination(); }), std::errc::invalid_argument);
  EXPECT_EQ(
      error_of([&] { destination(), batch.set_data(client.local(0, to_server().max_bytes + 1)); }),
      std::errc::message_size);
  EXPECT_TRUE(client.stays_quiet());
  EXPECT_TRUE(server.stays_quiet());
  EXPECT_EQ(error_of([&] { data(), destination(); }), std::errc{});
  EXPECT_EQ(ids_of(client.await_completions(2)), ids_from(1, 2));
}

TEST_P(Datagram, OneWithTheWrongKeyOrNoReceiveSucceedsAndIsDropped) {
  NEEDS_DELIVERY();
  send(client, to_server(), client.put(0, pattern(10)));
  EXPECT_TRUE(server.stays_quiet());
  expect_datagram(server);
  Destination wrong = to_server();
  wrong.key ^= 1;
  send(client, wrong, client.put(0, pattern(20)));
  EXPECT_TRUE(server.stays_quiet());
  send(client, to_server(), client.put(0, pattern(30)));
  EXPECT_EQ(next_datagram(server), pattern(30));
}

TEST_P(Datagram, ReachesAQueuePairThatItWasNeverConnectedTo) {
  NEEDS_DELIVERY();
  End other_client(client_host);
  End other_server(server_host);
  connect_as(Service::kDatagram, other_client, other_server);
  Destination other = to_server();
  other.queue_pair = other_client.verbs().peer_destination().value().queue_pair;
  expect_datagram(server);
  expect_datagram(other_server);
  send(client, other, client.put(0, pattern(10)));
  EXPECT_EQ(next_datagram(other_server), pattern(10));
  EXPECT_TRUE(server.stays_quiet());
  other_client.destroy();
  other_server.destroy();
}

TEST_P(Datagram, TakesNoRequestWithoutADestination) {
  Batch batch = client.batch();
  batch.add(Send{.signalled = true});
  EXPECT_EQ(batch.commit().error().code(), std::errc::operation_not_supported);
  EXPECT_TRUE(client.stays_quiet());
}

}  // namespace
}  // namespace weir::contract
