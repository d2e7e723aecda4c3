// When a connection gets a bypass, and what that costs. The differential suite covers how its calls
// behave.
#include <fcntl.h>
#include <gtest/gtest.h>

#include <string>

#include "core/posix/reasons.h"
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
