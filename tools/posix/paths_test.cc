// Which way a connection goes, on the stand-in device. The differential suite covers how it
// behaves.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <optional>
#include <string>

#include "backends/linux/status/listing.h"
#include "core/socket/listening_port.h"
#include "props/stand_in/quirks.h"
#include "tools/posix/addresses.h"
#include "tools/posix/calls.h"
#include "tools/posix/life_cycle.h"
#include "tools/posix/process.h"
#include "tools/posix/rdma.h"
#include "tools/posix/sockets_test.h"

namespace weir::posix {
namespace {

using status::Path;

// As `weir stat` shows it.
std::optional<Path> path_of(int fd) {
  for (const status::Line& line : status::list_sockets()) {
    if (line.pid == getpid() && line.socket.descriptor == fd) return line.socket.path;
  }
  return std::nullopt;
}

template <typename Body>
pid_t in_child(Body body) {
  const pid_t child = fork();
  if (child != 0) return child;
  const bool succeeded = body();
  finish_process();
  _exit(succeeded ? 0 : 1);
}

bool succeeds(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

class Connected : public testing::Test {
 protected:
  ~Connected() override {
    for (const int fd : {listener_, client_, server_}) posix::close(fd);
  }

  const int listener_ = listening();
  const int client_ = connecting(name_of(listener_));
  const int server_ = accept_from(listener_);
};

TEST_F(Connected, AListenerTakesRdmaAndTcp) {
  EXPECT_EQ(path_of(server_), Path::kRdma);
  const int plain = ::socket(AF_INET, SOCK_STREAM, 0);
  const Address address = name_of(listener_);
  ASSERT_EQ(::connect(plain, address.as_sockaddr(), address.sockaddr_length()), 0);
  const int accepted = accept_from(listener_);
  EXPECT_EQ(path_of(accepted), Path::kTcp);
  say(plain, "x");
  EXPECT_EQ(hear(accepted), "x");
  for (const int fd : {plain, accepted}) posix::close(fd);
}

TEST_F(Connected, AChildThatIgnoresItLeavesItDirect) {
  EXPECT_TRUE(succeeds(in_child([] { return true; })));
  stand_in::carried_bytes();
  say(client_, "x");
  EXPECT_EQ(hear(server_), "x");
  EXPECT_TRUE(stand_in::carried_bytes());
  EXPECT_EQ(path_of(server_), Path::kRdma);
}

TEST_F(Connected, AChildThatUsesItIsRelayedInOrder) {
  say(client_, "abc");
  EXPECT_EQ(hear(server_), "a");
  say(server_, "1");
  EXPECT_TRUE(succeeds(in_child([&] {
    say(server_, "2");
    return hear(server_) == "b";
  })));
  say(server_, "3");
  EXPECT_EQ(hear(server_), "c");
  EXPECT_EQ(hear(client_, 3), "123");
  EXPECT_EQ(path_of(server_), Path::kRelayed);
  EXPECT_EQ(path_of(client_), Path::kRdma);
}

TEST(TrafficClass, ComesFromTheOptionOfTheFamilyInUse) {
  const auto with_classes = [](int ipv4, int ipv6) {
    const int fd = posix::socket(AF_INET6, SOCK_STREAM, 0);
    EXPECT_EQ(posix::setsockopt(fd, IPPROTO_IP, IP_TOS, &ipv4, sizeof ipv4), 0);
    EXPECT_EQ(posix::setsockopt(fd, IPPROTO_IPV6, IPV6_TCLASS, &ipv6, sizeof ipv6), 0);
    return fd;
  };
  const auto class_of = [](int fd) { return settings_of(fd)->fabric.traffic_class; };
  const int listener = listening(with_classes(0x88, -1), Address::parse("[::]:0").value());
  EXPECT_EQ(class_of(listener), 0x88);
  const int zero = 0;
  EXPECT_EQ(posix::setsockopt(listener, IPPROTO_IPV6, IPV6_TCLASS, &zero, sizeof zero), 0);
  EXPECT_EQ(class_of(listener), 0);

  const std::string mapped = std::string("::ffff:") + stand_in::kIpv4;
  for (const auto& [host, wanted] :
       {std::pair<std::string, int>(stand_in::kIpv6, 0x20), {mapped, 0x68}}) {
    const Address server =
        Address::parse('[' + host + "]:0")->with_port(local_address_of(listener).port());
    const int client = with_classes(0x68, 0x20);
    EXPECT_EQ(posix::connect(client, server.as_sockaddr(), server.sockaddr_length()), 0);
    EXPECT_EQ(path_of(client), Path::kRdma) << host;
    EXPECT_EQ(class_of(client), wanted) << host;
    posix::close(client);
  }
  posix::close(listener);
}

// Settings are read once, so this takes a new process.
TEST(SettingsDeathTest, ReachTheBackend) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exchange = [] {
    setenv("WEIR_POST_SEND", "1", 1);
    setenv("WEIR_ACK_TIMEOUT", "2s", 1);
    setenv("WEIR_RELAXED_ORDERING", "1", 1);
    stand_in::quirks.builder = stand_in::Builder::kKeepsLastRequest;
    stand_in::quirks.link = stand_in::Link::kIwarp;  // Where each message is a batch of two.
    const int listener = listening();
    const int client = connecting(name_of(listener));
    const int server = accept_from(listener);
    say(client, "x");
    char byte = 0;
    const FabricOptions wanted{.ack_timeout = std::chrono::seconds(2), .relaxed_ordering = true};
    _exit(path_of(server) == Path::kRdma &&
                  posix::recvfrom(server, &byte, 1, MSG_DONTWAIT, nullptr, nullptr) == 1 &&
                  byte == 'x' && settings_of(server)->fabric == wanted
              ? 0
              : 1);
  };
  EXPECT_EXIT(exchange(), testing::ExitedWithCode(0), "");
}

TEST(Relay, IsResetWhenItsOwnerDies) {
  let_earlier_tests_end();
  int verdict[2];
  ASSERT_EQ(pipe(verdict), 0);
  const pid_t owner = in_child([&] {
    const int listener = listening();
    const int client = connecting(name_of(listener));
    const int server = accept_from(listener);
    in_child([&] {
      say(server, "x");
      say(verdict[1], hear(server));
      return true;
    });
    return hear(client) == "x" && raise(SIGKILL) == 0;
  });
  ::close(verdict[1]);
  std::string heard(16, ' ');
  heard.resize(static_cast<std::size_t>(::read(verdict[0], heard.data(), heard.size())));
  EXPECT_EQ(heard, "errno " + std::to_string(ECONNRESET));
  EXPECT_FALSE(succeeds(owner));
  ::close(verdict[0]);
}

TEST(Fallback, NeedsNoFurtherCallAndIsRemembered) {
  // An address of its own, as another test may be given the same port.
  const Address apart = Address::parse("198.51.100.2:0").value();
  const int listener = listening(::socket(AF_INET, SOCK_STREAM, 0), apart);
  const Address address = name_of(listener);
  const int client = connecting(address, SOCK_NONBLOCK);
  const int server = accept_from(listener);
  say(client, "x");
  EXPECT_EQ(hear(server), "x");
  say(server, "y");
  EXPECT_EQ(hear(client), "y");
  EXPECT_EQ(path_of(client), Path::kTcp);
  EXPECT_NE(Process::get().fallbacks().recall(address, now()), nullptr);
  for (const int fd : {listener, client, server}) posix::close(fd);
}

TEST(Fallback, CarriesLoopback) {
  const int listener = listening(posix::socket(AF_INET, SOCK_STREAM, 0), Address{});
  const int client = connecting(Address::parse("127.0.0.1:0")->with_port(name_of(listener).port()));
  const int server = accept_from(listener);
  say(client, "x");
  EXPECT_EQ(hear(server), "x");
  EXPECT_EQ(path_of(listener), Path::kRdmaAndTcp);
  EXPECT_EQ(path_of(server), Path::kTcp);
  for (const int fd : {listener, client, server}) posix::close(fd);
}

TEST(Fallback, IsNotRememberedOfAServerThatHasYetToStart) {
  const int unready = ::socket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(::bind(unready, kAnyPort.as_sockaddr(), kAnyPort.sockaddr_length()), 0);
  const Address address = name_of(unready);
  const int client = posix::socket(AF_INET, SOCK_STREAM, 0);
  EXPECT_EQ(posix::connect(client, address.as_sockaddr(), address.sockaddr_length()), -1);
  EXPECT_EQ(errno, ECONNREFUSED);
  EXPECT_EQ(Process::get().fallbacks().recall(address, now()), nullptr);
  for (const int fd : {unready, client}) posix::close(fd);
}

// As a connection that was closed does, while it drains.
std::shared_ptr<sockets::ListeningPort> hold_rdma_port(std::uint16_t port) {
  const Address wildcard = Address{}.with_port(port);
  return sockets::ListeningPort::listen(Process::get().progress(), wildcard, {}, 4).value();
}

int bound_to_wildcard() {
  const int fd = posix::socket(AF_INET, SOCK_STREAM, 0);
  const Address wildcard;
  EXPECT_EQ(posix::bind(fd, wildcard.as_sockaddr(), wildcard.sockaddr_length()), 0);
  return fd;
}

TEST(TakenRdmaPort, AClientUsesAnother) {
  let_earlier_tests_end();
  const int listener = listening();
  const int client = bound_to_wildcard();
  const auto holder = hold_rdma_port(name_of(client).port());
  const Address server = name_of(listener);
  EXPECT_EQ(posix::connect(client, server.as_sockaddr(), server.sockaddr_length()), 0);
  EXPECT_EQ(path_of(client), Path::kRdma);
  holder->close();
  for (const int fd : {listener, client}) posix::close(fd);
}

TEST(TakenRdmaPort, AListenerOnTheWildcardGetsItOnceItIsFree) {
  let_earlier_tests_end();
  const int listener = bound_to_wildcard();
  const std::uint16_t port = name_of(listener).port();
  const auto holder = hold_rdma_port(port);
  ASSERT_EQ(posix::listen(listener, 4), 0);
  holder->close();

  const Address address = kAnyPort.with_port(port);
  bool is_connected = false;
  for (int tries = 0; !is_connected && tries < 1000; ++tries) {
    const int client = posix::socket(AF_INET, SOCK_STREAM, 0, Paths::kRdmaOnly);
    is_connected = posix::connect(client, address.as_sockaddr(), address.sockaddr_length()) == 0;
    posix::close(client);
    if (!is_connected) usleep(20'000);
  }
  EXPECT_TRUE(is_connected);
  posix::close(listener);
}

TEST_F(Connected, AReferredClientStillSeesThePortThatItAskedFor) {
  const auto door =
      sockets::ListeningPort::listen(Process::get().progress(), kAnyPort, {}, 4).value();
  door->refer_to({name_of(listener_).port()});
  const int referred = connecting(door->local_address());
  const int accepted = accept_from(listener_);
  say(referred, "x");
  EXPECT_EQ(hear(accepted), "x");

  sockaddr_in peer{};
  socklen_t length = sizeof peer;
  posix::getpeername(referred, reinterpret_cast<sockaddr*>(&peer), &length);
  EXPECT_EQ(ntohs(peer.sin_port), door->local_address().port());

  // If the other port has gone, the first takes the client after all.
  posix::shutdown(listener_, SHUT_RD);
  const int kept = connecting(door->local_address());
  EXPECT_EQ(path_of(kept), Path::kRdma);
  door->close();
  for (const int fd : {referred, accepted, kept}) posix::close(fd);
}

TEST(Credentials, AChangeKeepsConnections) {
  let_earlier_tests_end();
  EXPECT_TRUE(succeeds(in_child([] {
    const int listener = listening();
    const int client = connecting(name_of(listener));
    const int server = accept_from(listener);
    say(client, "a");
    if (change_credentials([] { return 0; }) != 0) return false;
    say(client, "b");
    return hear(server, 2) == "ab";
  })));
}

TEST(Credentials, AChangeThatFailsLeavesTheProcessAsItWas) {
  let_earlier_tests_end();
  EXPECT_TRUE(succeeds(in_child([] {
    const pid_t self = getpid();
    const int listener = listening();
    const int client = connecting(name_of(listener));
    const bool has_failed = change_credentials([] { return ::close(-1); }) == -1 && errno == EBADF;
    say(client, "x");
    return has_failed && getpid() == self && hear(accept_from(listener)) == "x" &&
           path_of(client) == Path::kRdma;
  })));
}

TEST(Credentials, WithChildrenAChangeResetsConnectionsAndKeepsListeners) {
  let_earlier_tests_end();
  EXPECT_TRUE(succeeds(in_child([] {
    const pid_t child = in_child([] { return true; });
    const int listener = listening();
    const int before = connecting(name_of(listener));
    change_credentials([] { return 0; });
    const int after = connecting(name_of(listener));
    say(after, "x");
    return hear(before) == "errno " + std::to_string(ECONNRESET) &&
           hear(accept_from(listener)) == "x" && path_of(after) == Path::kRdma && succeeds(child);
  })));
}

TEST_F(Connected, UrgentDataIsRefusedAndLeavesTheStreamWhole) {
  EXPECT_EQ(posix::sendto(client_, "!", 1, MSG_OOB, nullptr, 0), -1);
  EXPECT_EQ(errno, EOPNOTSUPP);
  say(client_, "x");
  EXPECT_EQ(hear(server_), "x");
}

}  // namespace
}  // namespace weir::posix
