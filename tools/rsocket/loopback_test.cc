// The C API on loopback addresses, with the system's rdma-core, which need have no device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rdma/rsocket.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "backends/linux/child.h"
#include "backends/linux/status/listing.h"
#include "props/pattern/pattern.h"
#include "tools/rsocket/repoll.h"

namespace {

std::atomic<int> yields = 0;

}  // namespace

extern "C" int sched_yield() {
  ++yields;
  return static_cast<int>(syscall(SYS_sched_yield));
}

namespace weir::rsockets {
namespace {

Address address(std::string_view text) { return Address::parse(text).value(); }

Address name_of(int socket, int (*call)(int, sockaddr*, socklen_t*) = rgetsockname) {
  sockaddr_in6 raw{};
  socklen_t length = sizeof raw;
  EXPECT_EQ(call(socket, reinterpret_cast<sockaddr*>(&raw), &length), 0);
  return Address::from_sockaddr(reinterpret_cast<sockaddr*>(&raw), length).value();
}

std::optional<status::Path> path_of(int socket) {
  for (const status::Line& line : status::list_sockets()) {
    if (line.pid == getpid() && line.socket.descriptor == socket) return line.socket.path;
  }
  return std::nullopt;
}

int error_of(long result) { return result == -1 ? errno : 0; }

int dial(int socket, const Address& server) {
  return error_of(rconnect(socket, server.as_sockaddr(), server.sockaddr_length()));
}

bool carries_a_byte(int from, int to) {
  char byte = 0;
  return rsend(from, "x", 1, 0) == 1 && rrecv(to, &byte, 1, 0) == 1 && byte == 'x';
}

class Loopback : public testing::Test {
 protected:
  ~Loopback() override {
    for (const int socket : sockets_) rclose(socket);
  }

  int fresh(const Address& like) {
    return sockets_.emplace_back(rsocket(like.as_sockaddr()->sa_family, SOCK_STREAM, 0));
  }

  int bound(const Address& local) {
    const int socket = fresh(local);
    EXPECT_EQ(rbind(socket, local.as_sockaddr(), local.sockaddr_length()), 0);
    return socket;
  }

  int listening(std::string_view local = "127.0.0.1:0") {
    const int socket = bound(address(local));
    EXPECT_EQ(rlisten(socket, 4), 0);
    return socket;
  }

  int accepted(int listener) { return sockets_.emplace_back(raccept(listener, nullptr, nullptr)); }

  std::pair<int, int> connected(int listener, const Address& server) {
    const int client = fresh(server);
    if (dial(client, server) != 0) throw std::system_error(errno, std::generic_category());
    return {client, accepted(listener)};
  }

  std::pair<int, int> connected(std::string_view local = "127.0.0.1:0") {
    const int listener = listening(local);
    return connected(listener, name_of(listener));
  }

  // Round trips between two threads on one core, each of which calls `wait` before it receives.
  int yields_on_one_core(const std::function<void(int)>& wait) {
    const auto [client, server] = connected();
    cpu_set_t core{};
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &core);
    const auto play = [&](int socket, bool begins) {
      ASSERT_EQ(sched_setaffinity(0, sizeof core, &core), 0);
      char byte = 0;
      for (int turn = 0; turn < 2000; ++turn) {
        const bool sends = (turn % 2 == 0) == begins;
        if (!sends) wait(socket);
        ASSERT_EQ(sends ? rsend(socket, &byte, 1, 0) : rrecv(socket, &byte, 1, 0), 1);
      }
    };
    const int before = yields;
    {
      const std::jthread first(play, client, true);
      const std::jthread second(play, server, false);
    }
    return yields - before;
  }

 private:
  std::vector<int> sockets_;
};

TEST_F(Loopback, SharedMemoryCarriesAStreamInEitherFamily) {
  const std::vector<std::byte> sent = props::pattern(9'000'017);
  for (const char* local : {"127.0.0.1:0", "127.9.9.9:0", "[::1]:0", "[::ffff:127.0.0.1]:0"}) {
    SCOPED_TRACE(local);
    const auto [client, server] = connected(local);
    EXPECT_EQ(name_of(client, rgetpeername), name_of(server));
    EXPECT_EQ(name_of(server, rgetpeername), name_of(client));
    EXPECT_EQ(name_of(server).with_port(0), address(local));
    EXPECT_EQ(path_of(client), status::Path::kSharedMemory);
    EXPECT_EQ(path_of(server), status::Path::kSharedMemory);

    const std::jthread sender([&, socket = client] {
      EXPECT_EQ(rsend(socket, sent.data(), sent.size(), 0), std::ssize(sent));
      EXPECT_EQ(rshutdown(socket, SHUT_WR), 0);
    });
    std::vector<std::byte> received(sent.size() + 1);
    ASSERT_EQ(rrecv(server, received.data(), received.size(), MSG_WAITALL), std::ssize(sent));
    received.pop_back();
    EXPECT_TRUE(received == sent);
  }
}

TEST_F(Loopback, TheIpv6WildcardTakesBothFamilies) {
  const int listener = listening("[::]:0");
  const std::uint16_t port = name_of(listener).port();
  for (const auto& [dialled, seen] :
       {std::pair("[::1]:0", "[::1]:0"), {"127.0.0.1:0", "[::ffff:127.0.0.1]:0"}}) {
    const auto [client, server] = connected(listener, address(dialled).with_port(port));
    EXPECT_EQ(name_of(server), address(seen).with_port(port));
    EXPECT_TRUE(carries_a_byte(client, server));
  }
}

TEST_F(Loopback, ToDialTheWildcardIsToDialLoopback) {
  const int listener = listening("0.0.0.0:0");
  const auto [client, server] = connected(listener, name_of(listener));
  EXPECT_EQ(name_of(client, rgetpeername),
            address("127.0.0.1:0").with_port(name_of(listener).port()));
  EXPECT_TRUE(carries_a_byte(client, server));
}

TEST_F(Loopback, AClientKeepsThePortThatItBound) {
  const int listener = listening();
  for (const char* local : {"127.0.0.1:0", "0.0.0.0:0", "127.0.0.1:7472"}) {
    const int client = bound(address(local));
    const Address expected = address("127.0.0.1:0").with_port(name_of(client).port());
    ASSERT_EQ(dial(client, name_of(listener)), 0) << local;
    EXPECT_EQ(name_of(client), expected);
    EXPECT_EQ(name_of(accepted(listener), rgetpeername), expected);
  }
}

TEST_F(Loopback, AClosedPortRefusesAndATakenOneIsInUse) {
  const Address closed = address("127.0.0.1:7473");
  EXPECT_EQ(dial(fresh(closed), closed), ECONNREFUSED);
  EXPECT_EQ(error_of(rlisten(bound(name_of(listening())), 1)), EADDRINUSE);
}

TEST_F(Loopback, MappingsAreRefusedAndLeaveTheStreamWhole) {
  const int listener = listening();
  const int client = fresh(Address{});
  const int slots = 1;
  ASSERT_EQ(rsetsockopt(client, SOL_RDMA, RDMA_IOMAPSIZE, &slots, sizeof slots), 0);
  ASSERT_EQ(dial(client, name_of(listener)), 0);
  const int server = accepted(listener);
  char byte = 0;
  testing::internal::CaptureStderr();
  EXPECT_EQ(error_of(riomap(server, &byte, 1, PROT_WRITE, 0, 0)), EOPNOTSUPP);
  EXPECT_EQ(error_of(static_cast<long>(riowrite(client, &byte, 1, 0, 0))), EOPNOTSUPP);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("weir: a loopback connection has no riomap[^\n]*\n"));
  EXPECT_TRUE(carries_a_byte(client, server));
}

TEST_F(Loopback, AKilledChildsBytesAllArriveAndItsParentsSocketsStayWhole) {
  const auto [first, second] = connected();
  const int listener = listening();
  const Address server = name_of(listener);
  const std::vector<std::byte> sent = props::pattern(1'000'003);
  os::Child child(
      [&] {
        const int own = rsocket(AF_INET, SOCK_STREAM, 0);
        if (dial(own, server) == 0) rsend(own, sent.data(), sent.size(), 0);
        raise(SIGKILL);
      },
      {});
  const int socket = accepted(listener);
  child.wait();
  std::vector<std::byte> received(sent.size());
  EXPECT_EQ(rrecv(socket, received.data(), received.size(), MSG_WAITALL), std::ssize(sent));
  EXPECT_TRUE(received == sent);
  EXPECT_EQ(rrecv(socket, received.data(), 1, 0), 0);
  EXPECT_TRUE(carries_a_byte(first, second));
}

TEST_F(Loopback, AForkedChildDoesNotKeepItsParentsPort) {
  const int first = rsocket(AF_INET, SOCK_STREAM, 0);
  const Address local = address("127.0.0.1:7474");
  ASSERT_EQ(rbind(first, local.as_sockaddr(), local.sockaddr_length()), 0);
  ASSERT_EQ(rlisten(first, 1), 0);
  const os::Child child([] { raise(SIGSTOP); }, {});
  siginfo_t info{};
  ASSERT_EQ(waitid(P_PID, static_cast<id_t>(child.pid()), &info, WSTOPPED), 0);
  ASSERT_EQ(rclose(first), 0);
  EXPECT_EQ(rlisten(bound(local), 1), 0);
}

TEST_F(Loopback, TheKernelsEpollRefusesAnRsocketAndHearsARepollSet) {
  const int listener = listening();
  const int client = fresh(name_of(listener));
  ASSERT_EQ(dial(client, name_of(listener)), 0);
  const int server = raccept(listener, nullptr, nullptr);
  const int kernels = epoll_create1(0);
  const int set = repoll_create(0);
  epoll_event event{EPOLLIN, {}};
  EXPECT_EQ(error_of(epoll_ctl(kernels, EPOLL_CTL_ADD, server, &event)), EBADF);
  ASSERT_EQ(epoll_ctl(kernels, EPOLL_CTL_ADD, set, &event), 0);
  ASSERT_EQ(repoll_ctl(set, EPOLL_CTL_ADD, server, &event), 0);

  for (int round = 0; round < 3; ++round) {
    char byte = 0;
    EXPECT_EQ(repoll_wait(set, &event, 1, 0), 0);
    EXPECT_EQ(epoll_wait(kernels, &event, 1, 0), 0);
    ASSERT_EQ(rsend(client, "x", 1, 0), 1);
    for (int looks = 0; looks < 2; ++looks) {
      EXPECT_EQ(epoll_wait(kernels, &event, 1, 30'000), 1);
      EXPECT_EQ(repoll_wait(set, &event, 1, 0), 1);
    }
    EXPECT_EQ(rrecv(server, &byte, 1, 0), 1);
  }
  close(kernels);
  for (const int descriptor : {set, server}) rclose(descriptor);
}

TEST_F(Loopback, RrecvYieldsToAPeerOnItsCore) {
  EXPECT_GT(yields_on_one_core([](int) {}), 0);
}

TEST_F(Loopback, RpollYieldsToAPeerOnItsCore) {
  const auto wait = [](int socket) {
    pollfd entry{socket, POLLIN, 0};
    EXPECT_EQ(rpoll(&entry, 1, -1), 1);
  };
  EXPECT_GT(yields_on_one_core(wait), 0);
}

TEST_F(Loopback, RepollYieldsToAPeerOnItsCore) {
  const auto wait = [](int socket) {
    const int set = repoll_create(0);
    epoll_event event{EPOLLIN, {}};
    EXPECT_EQ(repoll_ctl(set, EPOLL_CTL_ADD, socket, &event), 0);
    EXPECT_EQ(repoll_wait(set, &event, 1, -1), 1);
    rclose(set);
  };
  EXPECT_GT(yields_on_one_core(wait), 0);
}

}  // namespace
}  // namespace weir::rsockets
