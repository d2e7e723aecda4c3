// Sockets with WEIR_REQUIRE_RDMA, on the stand-in device. The differential suite covers how their
// calls behave.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <optional>
#include <string>

#include "backends/linux/status/listing.h"
#include "core/posix/addresses.h"
#include "core/posix/calls.h"
#include "core/posix/direct.h"
#include "core/posix/life_cycle.h"
#include "core/posix/process.h"
#include "core/posix/sockets_test.h"
#include "core/socket/listening_port.h"
#include "props/stand_in/quirks.h"

namespace weir::posix {
namespace {

using status::Path;

std::optional<Path> path_of(int fd) {
  const std::optional<status::Line> line = line_of(fd);
  return line ? std::optional(line->socket.path) : std::nullopt;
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

TEST_F(Connected, AChildThatUsesItGetsAnErrorAndHarmsNothing) {
  say(client_, "ab");
  EXPECT_TRUE(succeeds(in_child([&] {
    return hear(server_) == "errno " + std::to_string(EBADF) && accept_from(listener_) == -1 &&
           errno == EBADF && posix::close(server_) == 0;
  })));
  EXPECT_EQ(hear(server_, 2), "ab");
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

// As a connection that was closed does, while it drains.
std::shared_ptr<sockets::ListeningPort> hold_rdma_port(std::uint16_t port) {
  const Address wildcard = Address{}.with_port(port);
  return sockets::ListeningPort::listen(Process::get().direct().progress(), wildcard, {}, 4)
      .value();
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

TEST(Credentials, AChangeResetsConnectionsAndKeepsListeners) {
  let_earlier_tests_end();
  EXPECT_TRUE(succeeds(in_child([] {
    const int listener = listening();
    const int before = connecting(name_of(listener));
    change_credentials([] { return 0; });
    const int after = connecting(name_of(listener));
    say(after, "x");
    return hear(before) == "errno " + std::to_string(ECONNRESET) &&
           hear(accept_from(listener)) == "x" && path_of(after) == Path::kRdma;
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
