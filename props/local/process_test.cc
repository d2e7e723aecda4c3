// Loopback sockets between real threads and processes.
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <random>

#include "backends/linux/child.h"
#include "backends/shm/rendezvous.h"
#include "props/local/host.h"
#include "weir/verbs.h"

namespace weir::props::local {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMegabytes = 3'000'000;

// A child, and a line to it that is not Weir's. Make it before any Host.
class Peer {
 public:
  explicit Peer(const std::function<void(Peer&)>& body)
      : child_(
            [&] {
              side_ = 1;
              body(*this);
              _exit(testing::Test::HasFailure() ? 1 : 0);
            },
            {}) {
    close(line_[1]);
  }
  ~Peer() { close(line_[0]); }

  void tell(std::uint16_t word = 1) { EXPECT_EQ(write(line_[side_], &word, 2), 2); }
  std::uint16_t hear() {
    std::uint16_t word = 0;
    EXPECT_EQ(read(line_[side_], &word, 2), 2);
    return word;
  }

  // The parent listens, and the child connects.
  Socket meet(Stack& stack, const Options& options = {}) {
    if (side_ == 1) return stack.connect(loopback(hear()), options).value();
    Listener listener = stack.listen(loopback(), options).value();
    tell(listener.local_address().port());
    return listener.accept().value();
  }

  void signal(int number) {
    kill(child_.pid(), number);
    siginfo_t done{};
    if (number != SIGCONT) waitid(P_PID, child_.pid(), &done, WSTOPPED | WEXITED | WNOWAIT);
  }
  int wait() { return child_.wait(); }

 private:
  static std::array<int, 2> make_line() {
    std::array<int, 2> line{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, line.data()), 0);
    return line;
  }

  std::size_t side_ = 0;
  const std::array<int, 2> line_ = make_line();
  os::Child child_;
};

// Sends and receives at once, in pieces of any size, and sometimes stays away.
void converse(Host& host, Socket& socket, std::size_t total, bool polls, unsigned seed) {
  const auto run = [&](bool is_sender) {
    std::minstd_rand random(2 * seed + is_sender);
    std::vector<std::byte> room(1 << 17);
    for (std::size_t done = 0; done < total;) {
      if (random() % 64 == 0) std::this_thread::sleep_for(200us);
      PollEntry entry{&socket, nullptr, {.readable = !is_sender, .writable = is_sender}};
      if (polls) host.stack.poll({&entry, 1}).value();
      const std::size_t most = std::min(total - done, 1 + random() % (1U << random() % 18));
      const Result<std::size_t> moved =
          is_sender ? socket.send(pattern_at(0, done, most), {.dont_wait = polls})
                    : socket.receive(std::span(room).first(most), {.dont_wait = polls});
      ASSERT_TRUE(moved && *moved != 0) << moved.error().message();
      ASSERT_TRUE(is_sender || matching_bytes(0, done, std::span(room).first(*moved)) == *moved);
      done += *moved;
    }
  };
  const std::jthread sender([&] {
    run(true);
    EXPECT_TRUE(socket.shutdown(Shutdown::kSend));
  });
  run(false);
  EXPECT_EQ(end_of(socket), std::errc{});
}

TEST(Threads, BothDirectionsRunAtOnceWhetherEndsSpinSleepOrPoll) {
  Host spinning;
  Host sleeping({.spin = 0us});
  unsigned seed = 0;
  for (const std::size_t buffer : {std::size_t{2}, std::size_t{3000}, Options::kAutomatic}) {
    for (Host* const other : {&spinning, &sleeping}) {
      for (const bool polls : {false, true}) {
        const Options options{buffer, buffer};
        const std::size_t total = buffer == Options::kAutomatic ? 4 * kMegabytes : 500 * buffer;
        Listener listener = sleeping.stack.listen(loopback(), options).value();
        std::pair<Socket, Socket> ends = other->connect(listener, options);
        const std::jthread client([&, seed] { converse(*other, ends.first, total, polls, seed); });
        converse(sleeping, ends.second, total, false, ++seed);
      }
    }
  }
}

TEST(Death, AKilledSenderLosesNothingAndResetsOnlyIfItLeftBytesUnread) {
  for (const bool leaves_bytes : {false, true}) {
    Peer peer([](Peer& parent) {
      Host host;
      Socket socket = parent.meet(host.stack);
      EXPECT_TRUE(sends(socket, kMegabytes));
      parent.tell();
      pause();
    });
    Host host;
    Socket socket = peer.meet(host.stack);
    ASSERT_TRUE(!leaves_bytes || sends(socket, 1));
    peer.hear();
    peer.signal(SIGKILL);
    EXPECT_TRUE(receives(socket, kMegabytes));
    EXPECT_EQ(end_of(socket), leaves_bytes ? std::errc::connection_reset : std::errc{});
  }
}

TEST(Death, ItWakesEveryWaiter) {
  const Options small{100, 100};
  Peer peer([&](Peer& parent) {
    Host host;
    const Socket socket = parent.meet(host.stack, small);
    pause();
  });
  Host host;
  Socket socket = peer.meet(host.stack, small);
  ASSERT_LT(socket.send(pattern(1000), {.dont_wait = true}).value(), 1000U);
  std::vector<std::jthread> waiters;
  for (int i = 0; i < 2; ++i) {
    waiters.emplace_back([&] { EXPECT_EQ(end_of(socket), std::errc::connection_reset); });
    waiters.emplace_back(
        [&] { EXPECT_EQ(socket.send(pattern(1)).error().code(), std::errc::connection_reset); });
    waiters.emplace_back([&] {
      PollEntry entry{&socket};
      EXPECT_TRUE(host.stack.poll({&entry, 1}) && entry.ready.failed);
    });
  }
  std::this_thread::sleep_for(50ms);  // The outcome is the same for one that is not yet asleep.
  peer.signal(SIGKILL);
}

TEST(Absence, MegabytesAndTheEndGoToAPeerThatIsStopped) {
  Peer peer([](Peer& parent) {
    Host host;
    Socket socket = parent.meet(host.stack);
    parent.tell();
    EXPECT_TRUE(receives(socket, kMegabytes));
    EXPECT_EQ(end_of(socket), std::errc{});
  });
  Host host;
  Socket socket = peer.meet(host.stack);
  peer.hear();
  peer.signal(SIGSTOP);
  EXPECT_TRUE(sends(socket, kMegabytes) && socket.drain());
  socket.close();
  EXPECT_EQ(host.progress.finish(), 0U);
  peer.signal(SIGCONT);
  EXPECT_EQ(peer.wait(), 0);
}

TEST(Fork, AChildKeepsNeitherItsParentsConnectionNorItsPortAlive) {
  Peer peer([](Peer& parent) {
    const Listener listener = verbs_stack().listen(loopback()).value();
    Socket socket = parent.meet(verbs_stack());
    if (fork() == 0) {
      parent.tell(listener.is_open() || socket.is_open() ? 0 : 1);
      parent.hear();
      parent.tell();
      _exit(0);
    }
    EXPECT_TRUE(receives(socket, 10) && sends(socket, 10));
    parent.tell(listener.local_address().port());
    pause();
  });
  Host host;
  Socket socket = peer.meet(host.stack);
  EXPECT_EQ(peer.hear(), 1);
  EXPECT_TRUE(sends(socket, 10) && receives(socket, 10));
  const Address address = loopback(peer.hear());
  peer.signal(SIGKILL);
  EXPECT_EQ(end_of(socket), std::errc{});
  EXPECT_TRUE(host.stack.listen(address));
  peer.tell();
  EXPECT_EQ(peer.hear(), 1);  // It was alive all along.
}

TEST(Ports, OneBelow1024IsBelievedOnlyIfItIsRoots) {
  constexpr uid_t kNobody = 65534;
  constexpr int kSkipped = 77;
  Peer test([](Peer&) {
    if (geteuid() != 0 || unshare(CLONE_NEWNET) != 0 || seteuid(kNobody) != 0) _exit(kSkipped);
    shm::Descriptors descriptors;
    EXPECT_EQ(shm::Socket::bind(descriptors, 80).error().code(), std::errc::permission_denied);
    ASSERT_EQ(seteuid(0), 0);
    // The kernel notes who called listen().
    const shm::Socket squatter = shm::Socket::bind(descriptors, 80).value();
    ASSERT_TRUE(seteuid(kNobody) == 0 && listen(squatter.number(), 8) == 0 && seteuid(0) == 0);

    Host host;
    EXPECT_STREQ(host.stack.connect(loopback(80), {}, 30s).error().message(),
                 shm::kPortIsSquatted.message());
    EXPECT_STREQ(host.stack.listen(loopback(80)).error().message(), shm::kPortIsSquatted.message());
    Listener roots = host.stack.listen(loopback(81)).value();
    EXPECT_TRUE(host.connect(roots).first.status());
  });
  const int status = test.wait();
  if (WEXITSTATUS(status) == kSkipped) GTEST_SKIP() << "it needs root, and a network namespace";
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace weir::props::local
