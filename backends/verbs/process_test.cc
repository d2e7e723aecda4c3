// The socket API on a real device, with what the simulator does not have: threads, signals, fork
// and exit. It needs the guest of tools/vm, where props/guest/process_test.sh runs it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "backends/linux/child.h"
#include "backends/linux/locked_memory.h"
#include "weir/verbs.h"

namespace weir {
namespace {

using namespace std::chrono_literals;
using Data = std::vector<std::byte>;

constexpr Duration kPatience = 60s;

Address address(std::string_view text) { return Address::parse(text).value(); }

Data pattern(std::size_t length, std::size_t seed = 0) {
  Data data(length);
  for (std::size_t i = 0; i < length; ++i) data[i] = static_cast<std::byte>((i + seed) % 251);
  return data;
}

Data receive(Socket& socket, std::size_t length) {
  Data data(length);
  data.resize(socket.receive(data, {.wait_all = true}).value());
  return data;
}

bool carries_bytes(Socket& from, Socket& to, std::size_t seed = 0) {
  const Data data = pattern(5000, seed);
  return from.send(data) && receive(to, data.size()) == data;
}

bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!holds() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(20ms);
  return holds();
}

std::ptrdiff_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

// The line of a /proc/.../status file with that name.
std::string status_line(const std::filesystem::path& process, std::string_view name) {
  std::ifstream status(process / "status");
  std::string line;
  while (std::getline(status, line) && !line.starts_with(name)) {
  }
  return line;
}

bool pins_no_memory() { return status_line("/proc/self", "VmPin").ends_with(" 0 kB"); }

bool shell(const char* command) { return os::Child({"sh", "-c", command}, {}).wait() == 0; }

// A forked process that exits, as from main, with success if `body` returns true.
class Child {
 public:
  explicit Child(const std::function<bool()>& body) {
    std::fflush(nullptr);
    pid_ = fork();
    if (pid_ != 0) return;
    alarm(kPatience / 1s);
    try {
      std::exit(body() ? 0 : 1);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in the child: %s\n", error.what());
      _exit(1);
    }
  }
  ~Child() { kill(); }

  void kill() {
    if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) succeeds();
  }
  bool succeeds() {
    int status = 0;
    return waitpid(std::exchange(pid_, 0), &status, 0) > 0 && status == 0;
  }

 private:
  pid_t pid_;
};

struct Pair {
  Socket client;
  Socket server;
};

class Process : public testing::Test {
 protected:
  Process() { listener.set_accept_timeout(kPatience); }

  Socket accept() {
    Socket socket = listener.accept().value();
    socket.set_receive_timeout(kPatience);
    return socket;
  }
  Socket dial(const Options& options = {}) { return stack.connect(target, options).value(); }
  Pair connect() { return {dial(), accept()}; }

  Stack& stack = verbs_stack();
  Listener listener = stack.listen(address("192.0.2.1:0")).value();
  const Address target = listener.local_address();
};

TEST_F(Process, ChurnFromSeveralThreadsMixesNothingUpAndLeaksNothing) {
  connect();  // Opens the device.
  const auto descriptors = entries_in("/proc/self/fd");
  const auto churn = [&](std::size_t thread) {
    Listener own = stack.listen(address("192.0.2.1:0")).value();
    std::vector<Pair> open(10);
    for (std::size_t i = 0; i < 100; ++i) {
      Pair& pair = open[i * 7 % open.size()];
      pair = {stack.connect(own.local_address()).value(), own.accept().value()};
      ASSERT_TRUE(carries_bytes(pair.client, pair.server, thread * 100 + i));
      ASSERT_TRUE(carries_bytes(pair.server, pair.client, i));
      if (i % 5 == 0) stack.start_connect(target).value().abort();  // Dies in mid-handshake.
      if (i % 3 == 0) pair.client.abort();
    }
    EXPECT_LT(entries_in("/proc/self/fd"), descriptors + 4);  // Each thread may be counting.
  };
  std::vector<std::future<void>> threads(4);
  for (std::size_t i = 0; i < threads.size(); ++i)
    threads[i] = std::async(std::launch::async, churn, i);
  for (auto& thread : threads) thread.get();
  listener.close();

  EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
  EXPECT_TRUE(eventually(pins_no_memory));
  EXPECT_TRUE(eventually([] { return shell("test -z \"$(rdma resource show cm_id)\""); }));
  EXPECT_TRUE(shell("test $(rdma resource show qp | grep -c 'type RC') = 0"));
}

TEST_F(Process, AReaderAndAWriterOnOneSocketEachWakeForTheirOwnCondition) {
  Pair pair = connect();
  const Data bulk = pattern(20 << 20);
  auto writer = std::async(std::launch::async, [&] { return pair.client.send(bulk).value(); });
  auto reader = std::async(std::launch::async, [&] { return receive(pair.client, 3); });
  ASSERT_EQ(writer.wait_for(500ms), std::future_status::timeout);

  pair.server.send(pattern(3)).value();
  EXPECT_EQ(reader.get(), pattern(3));
  EXPECT_EQ(writer.wait_for(0s), std::future_status::timeout);

  reader = std::async(std::launch::async, [&] { return receive(pair.client, 3); });
  EXPECT_TRUE(receive(pair.server, bulk.size()) == bulk);
  EXPECT_EQ(writer.get(), bulk.size());
  EXPECT_EQ(reader.wait_for(0s), std::future_status::timeout);
  pair.server.close();
  EXPECT_EQ(reader.get(), Data{});
}

// Signals a thread that is blocked in receive() ten times, then sends it a byte.
Result<std::size_t> receive_under_signals(Pair& pair, int handler_flags) {
  static std::atomic<int> handled;
  struct sigaction action {};
  action.sa_handler = [](int) { ++handled; };
  action.sa_flags = handler_flags;
  sigaction(SIGUSR1, &action, nullptr);
  handled = 0;

  std::atomic<bool> returned = false;
  const std::jthread sender([&, reader = pthread_self()] {
    for (int i = 0; i < 10 && !returned; ++i) {
      std::this_thread::sleep_for(100ms);
      pthread_kill(reader, SIGUSR1);
    }
    if (!returned) pair.server.send(pattern(1)).value();
  });
  Data byte(1);
  const Result<std::size_t> result = pair.client.receive(byte);
  returned = true;
  EXPECT_GT(handled, 0);
  return result;
}

TEST_F(Process, AHandlerInterruptsReceiveAndTheStreamGoesOn) {
  Pair pair = connect();
  EXPECT_EQ(receive_under_signals(pair, 0).error().code(), std::errc::interrupted);
  EXPECT_TRUE(carries_bytes(pair.server, pair.client));
}

TEST_F(Process, UnderSaRestartReceiveGoesOnWaitingUnlessItHasATimeOut) {
  Pair pair = connect();
  EXPECT_EQ(receive_under_signals(pair, SA_RESTART).value(), 1);
  pair.client.set_receive_timeout(kPatience);
  EXPECT_EQ(receive_under_signals(pair, SA_RESTART).error().code(), std::errc::interrupted);
}

TEST_F(Process, WeirsOwnThreadTakesNoSignal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGUSR2);
  pthread_sigmask(SIG_BLOCK, &one, nullptr);
  kill(getpid(), SIGUSR2);  // Fatal, if any thread takes it.
  Pair pair = connect();
  EXPECT_TRUE(carries_bytes(pair.client, pair.server));
  EXPECT_EQ(sigwaitinfo(&one, nullptr), SIGUSR2);
}

TEST_F(Process, AChildCanNeitherUseNorHarmTheSocketsThatItInherits) {
  Pair pair = connect();
  pair.client.send(pattern(100)).value();
  Child child([&] {
    const bool refused =
        pair.client.send(pattern(1)).error().code() == std::errc::bad_file_descriptor;
    pair = {};
    listener.close();
    return refused;
  });
  EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(receive(pair.server, 100), pattern(100));
  EXPECT_TRUE(carries_bytes(pair.server, pair.client));
  EXPECT_TRUE(connect().client.status());
}

TEST_F(Process, ChildrenForkedDuringTrafficStartAfreshAndTheTrafficGoesOn) {
  Pair pair = connect();
  const std::jthread traffic([&](const std::stop_token& stop) {
    for (std::size_t i = 0; !stop.stop_requested(); ++i) {
      ASSERT_TRUE(carries_bytes(pair.client, pair.server, i));
    }
  });
  for (std::size_t i = 0; i < 10; ++i) {
    Child child([&] { return static_cast<bool>(dial().send(pattern(1000, i))); });
    Socket socket = accept();
    EXPECT_EQ(receive(socket, 1001), pattern(1000, i));
    EXPECT_TRUE(child.succeeds());
  }
}

TEST_F(Process, ExitRightAfterSendDeliversEverythingAndACleanEnd) {
  const Data data = pattern(2 << 20);
  Child child([&]() -> bool {
    Socket socket = dial({.send_buffer_bytes = 2 * data.size()});
    std::exit(socket.send(data) ? 0 : 1);  // No destructor runs.
  });
  Socket socket = accept();
  std::this_thread::sleep_for(500ms);
  EXPECT_TRUE(receive(socket, data.size()) == data);
  EXPECT_EQ(receive(socket, 1), Data{});
  EXPECT_TRUE(child.succeeds());
}

// It is made before verbs_stack() is first called, and so is destroyed late.
struct LastWords {
  ~LastWords() {
    if (say) say();
  }
  std::function<void()> say;
} last_words;

TEST_F(Process, WhatAStaticsDestructorSendsIsDeliveredToo) {
  Child child([&] {
    last_words.say = [peer = target] {
      const Data data = pattern(2 << 20);
      verbs_stack().connect(peer, {.send_buffer_bytes = data.size()}).value().send(data).value();
    };
    return true;
  });
  Socket socket = accept();
  EXPECT_TRUE(receive(socket, 2 << 20) == pattern(2 << 20));
  EXPECT_TRUE(child.succeeds());
}

TEST_F(Process, AKilledPeerIsAResetEvenIfItsOwnChildLivesOn) {
  Child child([&] {
    Socket socket = dial();
    const Child grandchild([] { return sleep(10) == 0; });
    return socket.send(pattern(1)) && pause() == 0;
  });
  Socket socket = accept();
  ASSERT_EQ(receive(socket, 1), pattern(1));
  child.kill();
  socket.set_receive_timeout(8s);
  Data byte(1);
  EXPECT_EQ(socket.receive(byte).error().code(), std::errc::connection_reset);
}

TEST_F(Process, TheKernelKeepsEveryRequestForAStoppedServerWhateverItsBacklog) {
  const Address stopped = address("192.0.2.1:7472");
  Child child([&] {
    const Listener own = stack.listen(stopped, {}, 1).value();
    return raise(SIGSTOP) == 0;
  });
  siginfo_t info{};
  ASSERT_EQ(waitid(P_ALL, 0, &info, WSTOPPED), 0);
  std::vector<Socket> clients(5);
  for (Socket& client : clients) client = stack.start_connect(stopped).value();
  EXPECT_TRUE(eventually([] {  // The listener has one identifier, and so has each request.
    return shell("test $(rdma resource show cm_id | grep -c 'src-addr 192.0.2.1:7472') = 6");
  }));
}

TEST_F(Process, LoopbackPinsNothingAndOpensNothingToTheFabric) {
  for (const auto& [loopback, adapter] :
       {std::pair("127.0.0.1:7471", "192.0.2.1:7471"), {"[::1]:7471", "[2001:db8::1]:7471"}}) {
    listener = stack.listen(address(loopback)).value();
    Pair pair{stack.connect(address(loopback)).value(), accept()};
    EXPECT_TRUE(carries_bytes(pair.client, pair.server));
    EXPECT_TRUE(eventually(pins_no_memory));
    EXPECT_EQ(stack.connect(address(adapter)).error().code(), std::errc::connection_refused);
    listener.close();
  }
}

TEST_F(Process, AWildcardListenerTakesRdmaAndLoopback) {
  listener = stack.listen(Address{}).value();
  const std::uint16_t port = listener.local_address().port();
  Pair local{stack.connect(address("127.0.0.1:0").with_port(port)).value(), accept()};
  EXPECT_TRUE(eventually(pins_no_memory));
  Pair remote{stack.connect(target.with_port(port)).value(), accept()};
  EXPECT_FALSE(pins_no_memory());
  EXPECT_TRUE(carries_bytes(local.client, local.server, 1));
  EXPECT_TRUE(carries_bytes(remote.client, remote.server, 2));
}

TEST_F(Process, ALowLockedMemoryLimitFailsOneSocketAndNamesTheCure) {
  Child child([&] {
    const rlimit limit{2 << 20, 2 << 20};
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || setuid(65534) != 0) return false;
    const Error error = stack.connect(target, {.receive_buffer_bytes = 4 << 20}).error();
    return std::string(error.message()).find("ulimit -l") != std::string::npos &&
           dial().send(pattern(10));
  });
  Socket socket = accept();
  EXPECT_EQ(receive(socket, 11), pattern(10));
  EXPECT_TRUE(child.succeeds());
}

TEST(LockedMemory, RootHasNoLimitExceptInAUserNamespace) {
  Child child([] {
    const rlimit limit{2 << 20, 2 << 20};
    return setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && !os::locked_memory_limit() &&
           unshare(CLONE_NEWUSER) == 0 && os::locked_memory_limit() == limit.rlim_cur;
  });
  EXPECT_TRUE(child.succeeds());
}

TEST_F(Process, ConnectionsFollowAnAddressToItsNewPlaceInTheGidTable) {
  connect();
  listener = stack.listen(Address{}).value();
  ASSERT_TRUE(
      shell("ip address del 192.0.2.1/24 dev d0 && ip address add 192.0.2.9/32 dev d0 &&"
            "ip address add 192.0.2.1/24 dev d0 && sleep 1"));
  Pair pair{stack.connect(target.with_port(listener.local_address().port())).value(), accept()};
  EXPECT_TRUE(carries_bytes(pair.client, pair.server));
}

// Last, because rxe0 does not come back.
TEST_F(Process, RemovingTheDeviceFailsItsSocketsAndANewOneWorks) {
  Pair pair = connect();
  auto reader = std::async(std::launch::async, [&] {
    Data byte(1);
    return pair.server.receive(byte).error().code();
  });
  // The command ends only with this process: Soft-RoCE waits for a context that librdmacm keeps.
  ASSERT_TRUE(shell("rdma link delete rxe0 &"));
  EXPECT_THAT(reader.get(), testing::AnyOf(std::errc::network_down, std::errc::connection_reset));
  EXPECT_EQ(listener.accept().error().code(), std::errc::network_down);
  EXPECT_FALSE(pair.client.send(pattern(1)) && pair.client.drain());

  ASSERT_TRUE(
      shell("ip link add d1 up type dummy && ip address add 192.0.2.2/32 dev d1 &&"
            "rdma link add rxe1 type rxe netdev d1 && sleep 1"));
  listener = stack.listen(address("192.0.2.2:0")).value();
  pair = {stack.connect(listener.local_address()).value(), accept()};
  EXPECT_TRUE(carries_bytes(pair.client, pair.server));
}

}  // namespace
}  // namespace weir
