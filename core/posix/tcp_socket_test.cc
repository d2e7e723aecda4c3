// When a connection gets a bypass, and what that costs. The differential suite covers how its calls
// behave.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <fstream>
#include <future>
#include <sstream>
#include <string>

#include "core/bypass/errors.h"
#include "core/posix/reasons.h"
#include "core/posix/sleepers_test.h"
#include "core/posix/sockets_test.h"
#include "core/posix/table.h"

namespace weir::posix {
namespace {

using namespace std::chrono_literals;
using status::Path;

// The pool keeps its descriptors for the direct sockets of other tests.
unsigned own_count() {
  const Inside inside;
  if (Process::get().direct().is_open()) Process::get().wakeups().clear();
  return table::own_count();
}

class Tcp : public testing::Test {
 protected:
  ~Tcp() override {
    for (const int fd : {listener_, client_, server_}) posix::close(fd);
    let_earlier_tests_end();
  }

  // More than enough to be busy, and then the time for a search.
  void be_busy() const {
    for (int i = 0; i < 1000; ++i) {
      say(client_, "x");
      ASSERT_EQ(hear(server_), "x");
    }
  }

  static std::string reason_of(int fd) {
    return line_of(fd).value_or(status::Line{}).socket.reason;
  }

  const int listener_ = listening();
  const int client_ = connecting(name_of(listener_));
  const int server_ = accept_from(listener_);
};

TEST_F(Tcp, AQuietConnectionCostsNoThreadAndNoDescriptor) {
  const unsigned own = own_count();
  for (int i = 0; i < 200; ++i) {
    say(client_, "x");
    ASSERT_EQ(hear(server_), "x");
  }
  EXPECT_FALSE(Process::get().bypass_thread().is_running());
  EXPECT_EQ(own_count(), own);
  EXPECT_EQ(reason_of(client_), "");
}

TEST_F(Tcp, ABusyOneMovesItsBytesAndAnIdleOneGivesAllBack) {
  const unsigned own = own_count();
  ASSERT_TRUE(open_bypass(client_, server_));
  const std::string many(100'000, 'x');
  say(client_, many);
  const status::Line line = line_of(client_).value_or(status::Line{});
  EXPECT_EQ(line.socket.path, Path::kSharedMemory);

  // The bytes outlast their link.
  EXPECT_TRUE(poll_until(30s, [] { return !Process::get().bypass_thread().is_running(); }));
  EXPECT_FALSE(needs_weir(client_));
  EXPECT_TRUE(needs_weir(server_));
  say(client_, "y");
  EXPECT_EQ(hear(server_, many.size() + 1), many + "y");
  EXPECT_FALSE(needs_weir(server_));
  EXPECT_EQ(own_count(), own);
  EXPECT_TRUE(open_bypass(client_, server_));
}

TEST_F(Tcp, ItStaysOnTcpForAsLongAsAChildHoldsIt) {
  std::array<int, 2> gate{};
  ASSERT_EQ(pipe(gate.data()), 0);
  const pid_t child = in_child([&] {
    char byte = 0;
    return ::read(gate[0], &byte, 1) == 1;
  });
  be_busy();
  EXPECT_EQ(reason_of(client_), reasons::kShared.message());
  say(gate[1], "x");
  EXPECT_TRUE(succeeds(child));
  EXPECT_TRUE(open_bypass(client_, server_));
  for (const int fd : gate) ::close(fd);
}

TEST_F(Tcp, AChildThatUsesItTakesItBackToTcpForGood) {
  ASSERT_TRUE(open_bypass(client_, server_));
  say(client_, "abc");
  EXPECT_EQ(hear(server_), "a");
  EXPECT_TRUE(succeeds(in_child([&] { return hear(server_) == "b"; })));
  EXPECT_EQ(hear(server_), "c");
  EXPECT_TRUE(poll_until(30s, [&] { return !needs_weir(client_) && !needs_weir(server_); }));
  be_busy();
  EXPECT_EQ(reason_of(server_), reasons::kShared.message());
}

TEST_F(Tcp, AnOptionThatOnlyTheKernelHasKeepsItThere) {
  const int bytes = 1;
  ASSERT_TRUE(open_bypass(client_, server_));
  ASSERT_EQ(posix::setsockopt(server_, SOL_SOCKET, SO_TIMESTAMP, &bytes, sizeof bytes), 0);
  EXPECT_FALSE(needs_weir(server_));
  be_busy();
  EXPECT_EQ(reason_of(server_), reasons::kNeedsKernel.message());
}

TEST_F(Tcp, AResetBehindSomeBytesOfACallIsLeftForTheNext) {
  ASSERT_TRUE(open_bypass(client_, server_));
  say(client_, "ab");
  std::atomic<pid_t> reader = 0;
  auto heard = std::async(std::launch::async, [&] {
    reader = gettid();
    return hear(server_, 3);
  });
  ASSERT_TRUE(poll_until(30s, [&] { return reader != 0; }) && comes_to_sleep_in(SYS_ppoll, reader));
  const linger at_once{1, 0};
  posix::setsockopt(client_, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  posix::close(client_);
  EXPECT_EQ(heard.get(), "ab");
  EXPECT_EQ(hear(server_), "errno " + std::to_string(ECONNRESET));
}

TEST_F(Tcp, UnreadBytesThatAStrangerCannotReachAreNoCleanEndAfterBothFins) {
  ASSERT_TRUE(open_bypass(client_, server_));
  ASSERT_EQ(posix::shutdown(client_, SHUT_WR), 0);
  say(server_, "reply");
  posix::close(server_);
  ASSERT_TRUE(poll_until(30s, [&] { return (events_of(client_, 0) & POLLHUP) != 0; }));
  pollfd nothing_asked{client_, 0, 0};
  EXPECT_EQ(posix::poll(&nothing_asked, 1, 30'000), 1);
  pass_to_stranger(client_);
  char byte = 0;
  EXPECT_EQ(::read(client_, &byte, 1), -1);
}

TEST_F(Tcp, AChildThatClosesItKeepsNothingOfItsBypass) {
  const unsigned own = table::own_count();
  ASSERT_TRUE(open_bypass(client_, server_));
  EXPECT_TRUE(succeeds(in_child([&] {
    for (const int fd : {client_, server_}) posix::close(fd);
    std::stringstream maps;
    maps << std::ifstream("/proc/self/maps").rdbuf();
    return table::own_count() <= own && maps.str().find("memfd:weir") == std::string::npos;
  })));
}

TEST_F(Tcp, AHalfClosedOneOpensNoBypass) {
  ASSERT_EQ(posix::shutdown(server_, SHUT_WR), 0);
  const auto has_reason = [&] {
    be_busy();
    return reason_of(client_) == reasons::kShutDown.message();
  };
  EXPECT_TRUE(poll_until(30s, has_reason));
  EXPECT_EQ(line_of(client_).value_or(status::Line{}).socket.bypass, Path::kTcp);
}

TEST_F(Tcp, ATimeOutDoesNotStartAgainWhenTheBypassCloses) {
  ASSERT_TRUE(open_bypass(client_, server_));
  const timeval limit{1, 0};
  posix::setsockopt(server_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  std::atomic<pid_t> reader = 0;
  auto heard = std::async(std::launch::async, [&] {
    reader = gettid();
    return hear(server_);
  });
  ASSERT_TRUE(poll_until(30s, [&] { return reader != 0; }) && comes_to_sleep_in(SYS_ppoll, reader));
  // A call that began anew would now wait for ever.
  const timeval forever{};
  ::setsockopt(server_, SOL_SOCKET, SO_RCVTIMEO, &forever, sizeof forever);
  hand_to_kernel(client_, reasons::kStdio);
  EXPECT_EQ(heard.get(), "errno " + std::to_string(EAGAIN));
}

// A fault's handler stands for a debugger or SIGSTOP, in the middle of the copy.
TEST_F(Tcp, ASenderThatIsStoppedWhileItsReaderLeavesLosesNothing) {
  static constexpr std::size_t kBytes = 4096;
  static std::atomic<bool> is_stopped;
  ASSERT_TRUE(open_bypass(client_, server_));
  void* const page = mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const sighandler_t before = std::signal(SIGSEGV, [](int) {
    for (is_stopped = true; is_stopped;) usleep(1000);
  });
  auto sent = std::async(std::launch::async, [&] { return posix::write(client_, page, kBytes); });
  EXPECT_TRUE(poll_until(30s, [] { return is_stopped.load(); }));
  hand_to_kernel(server_, reasons::kStdio);
  mprotect(page, kBytes, PROT_READ);
  is_stopped = false;
  EXPECT_EQ(sent.get(), kBytes);
  EXPECT_EQ(hear(server_, kBytes), std::string(kBytes, '\0'));
  std::signal(SIGSEGV, before);
  munmap(page, kBytes);
}

// Any user can dial from another host's address, and so have the addresses of a peer's socket.
TEST_F(Tcp, ASocketThatIsOnlyDiallingIsNoPeerOnThisHost) {
  const int full = ::socket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(::bind(full, kAnyPort.as_sockaddr(), kAnyPort.sockaddr_length()), 0);
  ASSERT_EQ(::listen(full, 0), 0);
  const Address address = name_of(full);
  std::array<int, 2> clients{};
  for (int& client : clients) {
    client = ::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    static_cast<void>(::connect(client, address.as_sockaddr(), address.sockaddr_length()));
  }
  const auto search_for = [&](int client) {
    const Inside inside;
    return host::make_local_finder(0)
        ->search({bypass::Role::kAcceptor, address, name_of(client)}, nullptr)
        .error()
        .code();
  };
  EXPECT_EQ(search_for(clients[0]), std::errc{});
  EXPECT_EQ(search_for(clients[1]), bypass::kPeerIsElsewhere.code());
  for (const int fd : {full, clients[0], clients[1]}) ::close(fd);
}

TEST(Holders, TheLastToLeaveKnowsIt) {
  Holders parent;
  Holders::Cells cells(1);
  parent.add_child(cells);
  Holders child = parent;
  EXPECT_FALSE(parent.claim());
  EXPECT_FALSE(child.leave());
  EXPECT_TRUE(child.rejoin());
  EXPECT_FALSE(child.leave());
  EXPECT_TRUE(parent.claim());
  EXPECT_FALSE(child.rejoin()) << "it has not got the bypass that opened meanwhile";
  EXPECT_FALSE(child.leave());
  EXPECT_TRUE(parent.leave());
}

}  // namespace
}  // namespace weir::posix
