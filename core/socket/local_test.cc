// Connections through shared memory, on real threads.
#include <gtest/gtest.h>

#include <array>
#include <string>

#include "core/socket/blocking.h"
#include "core/socket/connection.h"
#include "core/socket/listening_port.h"
#include "props/local/host.h"

namespace weir::props::local {
namespace {

using namespace std::chrono_literals;

Address at(const std::string& host, std::uint16_t port = 0) {
  return Address::parse(host + ":0").value().with_port(port);
}

TEST(Local, VectorsCrossAndTheEndFollowsThem) {
  Host host;
  auto [client, server] = host.pair();
  const std::array pieces{pattern_at(0, 0, 70'000), pattern_at(0, 70'000, 30'000)};
  EXPECT_EQ(client.send_vector(pieces).value(), 100'000U);
  EXPECT_TRUE(client.drain());
  client.close();
  std::vector<std::byte> room(100'001);
  EXPECT_EQ(server.receive(room, {.peek = true, .wait_all = true}).value(), 100'000U);
  EXPECT_TRUE(receives(server, 100'000));
  EXPECT_EQ(end_of(server), std::errc{});
  EXPECT_TRUE(sends(server, 1));  // As with TCP.
  EXPECT_EQ(server.send(pattern(1)).error().code(), std::errc::broken_pipe);
}

TEST(Local, ARingHoldsBothEndsBuffersAndAPeekWaitsForNoMore) {
  Host host;
  auto [client, server] = host.pair({300, 500});
  EXPECT_EQ(server.options().receive_buffer_bytes, 500U);
  std::vector<std::byte> room(1000);
  std::jthread peeker([&room, &server = server] {
    EXPECT_EQ(server.receive(room, {.peek = true, .wait_all = true}).value(), 800U);
  });
  client.set_send_timeout(1ms);
  EXPECT_EQ(client.send(pattern(1000)).value(), 800U);
  peeker.join();
  EXPECT_TRUE(receives(server, 800) && sends(client, 800));
}

TEST(Local, AnAbortOrACloseWithBytesUnreadResets) {
  Host host;
  for (const bool aborts : {false, true}) {
    auto [client, server] = host.pair();
    ASSERT_TRUE(sends(client, 10) && (aborts || sends(server, 1)));
    aborts ? client.abort() : client.close();
    EXPECT_TRUE(receives(server, 10));
    EXPECT_EQ(end_of(server), std::errc::connection_reset);
  }
}

TEST(Local, TheSecondShutdownIsNoCloseThoughBytesAreUnread) {
  Host host;
  auto [client, server] = host.pair();
  ASSERT_TRUE(sends(client, 10) && client.shutdown(Shutdown::kSend));
  ASSERT_TRUE(server.shutdown(Shutdown::kSend));
  EXPECT_EQ(end_of(client), std::errc{});
  EXPECT_TRUE(client.status() && client.drain());
  EXPECT_TRUE(receives(server, 10));
}

TEST(Local, APeerMaySendAndCloseBeforeThisEndHasOpened) {
  Host quick;
  Host slow;
  Listener listener = quick.stack.listen(loopback()).value();
  const auto hold = [](Host& host) {
    return static_cast<shm::EventSource&>(host.transport.connection_events()).lock();
  };
  // The request waits for the listener, and then the reply for the connector.
  auto request = hold(quick);
  Socket client = slow.stack.start_connect(listener.local_address()).value();
  ASSERT_TRUE(eventually([&] { return client.local_address().port() != 0; }));
  auto reply = hold(slow);
  request.unlock();
  // On a thread that holds no lock, or the two would be taken in both orders.
  std::jthread([&] {
    Socket server = listener.accept().value();
    EXPECT_TRUE(sends(server, 10));
    quick.progress.finish();
  }).join();
  reply.unlock();
  EXPECT_TRUE(receives(client, 10)) << client.status().error().message();
  EXPECT_EQ(end_of(client), std::errc{});
}

TEST(Local, AnIdleRingGivesItsBudgetBackOnceItIsRead) {
  Host host({.buffers = {.idle = 5ms}});
  auto [client, server] = host.pair();
  ASSERT_TRUE(sends(client, 1'000'000));
  std::this_thread::sleep_for(20ms);
  EXPECT_GT(host.progress.local_ring_bytes(), 800'000U);
  ASSERT_TRUE(receives(server, 1'000'000));
  EXPECT_TRUE(eventually([&] { return host.progress.local_ring_bytes() == 0; }));
  EXPECT_TRUE(sends(client, 1'000'000) && receives(server, 1'000'000));
}

TEST(Local, ItHasNoMappings) {
  Host host;
  const Listener listener = host.stack.listen(loopback()).value();
  const auto connection =
      sockets::Connection::connect(host.progress, listener.local_address(), {}).value();
  ASSERT_TRUE(sockets::blocking::connect(*connection, kForever));
  std::array<std::byte, 8> memory{};
  EXPECT_EQ(connection->map(memory).error().code(), std::errc::operation_not_supported);
  EXPECT_EQ(connection->write_mapped(memory, 0).error().code(), std::errc::operation_not_supported);
}

TEST(Local, AListenerTakesTheAddressesThatTcpsWould) {
  const std::array<std::string, 6> dialled{"127.0.0.1", "127.0.0.2", "[::ffff:127.0.0.1]",
                                           "[::1]",     "0.0.0.0",   "[::]"};
  struct Rule {
    const char* listener;
    bool only_ipv6;
    const char* takes;
  };
  Host host;
  for (const Rule& rule : {Rule{"127.0.0.1", false, "y-y-y-"}, Rule{"127.0.0.2", false, "-y----"},
                           Rule{"[::ffff:127.0.0.1]", false, "y-y-y-"},
                           Rule{"[::1]", false, "---y-y"}, Rule{"0.0.0.0", false, "yyy-y-"},
                           Rule{"[::]", false, "yyyyyy"}, Rule{"[::]", true, "---y-y"}}) {
    sockets::Settings settings;
    settings.only_ipv6 = rule.only_ipv6;
    const auto port =
        sockets::ListeningPort::listen(host.progress, at(rule.listener), settings, 8).value();
    std::string takes;
    for (const std::string& name : dialled) {
      const Result<Socket> socket = host.stack.connect(at(name, port->local_address().port()));
      takes += socket ? 'y' : socket.error().code() == std::errc::connection_refused ? '-' : '?';
    }
    EXPECT_EQ(takes, rule.takes) << rule.listener;
  }
}

TEST(Local, ListenersShareAPortOnlyInOneProcessAndOnOtherAddresses) {
  Host host;
  Listener ipv4 = host.stack.listen(loopback()).value();
  const std::uint16_t port = ipv4.local_address().port();
  Listener ipv6 = host.stack.listen(at("[::1]", port)).value();
  EXPECT_EQ(host.stack.listen(at("0.0.0.0", port)).error().code(), std::errc::address_in_use);
  EXPECT_EQ(Host().stack.listen(at("127.0.0.2", port)).error().code(), std::errc::address_in_use);
  for (Listener* listener : {&ipv4, &ipv6}) {
    const auto [client, server] = host.connect(*listener);
    EXPECT_EQ(client.local_address(), server.peer_address());
    EXPECT_EQ(server.local_address(), listener->local_address());
  }
}

}  // namespace
}  // namespace weir::props::local
