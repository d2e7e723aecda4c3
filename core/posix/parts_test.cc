// The parts that the socket calls are built from, with no RDMA beneath them.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <string>

#include "core/posix/addresses.h"
#include "core/posix/calls.h"
#include "core/posix/own_descriptor.h"
#include "core/posix/process.h"
#include "core/posix/signals.h"
#include "core/posix/table.h"

namespace weir::posix {
namespace {

class FakeFile final : public File {
 public:
  FakeFile() : File(Kind::kDirectSocket) {}

  Side side() const override { return is_closed ? Side::kClosed : Side::kWeir; }
  View poll(const Query& /*query*/) override {
    ++polls;
    return {.events = events};
  }

  std::uint32_t events = 0;
  int polls = 0;
  bool is_closed = false;

 private:
  void on_close() override { is_closed = true; }
};

struct Tracked {
  Tracked() {
    const Inside inside;
    Process::get();
    table::install(fd, file);
  }

  int fd = eventfd(0, 0);
  std::shared_ptr<FakeFile> file = std::make_shared<FakeFile>();
};

Address address(const char* text) { return Address::parse(text).value(); }

TEST(Table, AFileClosesWithItsLastNumberAndItsLastCall) {
  const Tracked tracked;
  const int copy = posix::dup(tracked.fd);
  posix::close(tracked.fd);
  {
    const table::Reference call = table::find(copy);
    posix::close(copy);
    EXPECT_FALSE(table::find(copy));
    EXPECT_FALSE(tracked.file->is_closed);
  }
  EXPECT_TRUE(tracked.file->is_closed);
}

TEST(Table, Dup2ClosesWhatItReplaces) {
  const Tracked tracked;
  EXPECT_EQ(posix::dup2(STDERR_FILENO, tracked.fd), tracked.fd);
  EXPECT_TRUE(tracked.file->is_closed);
  EXPECT_FALSE(table::has_file(tracked.fd));
  posix::close(tracked.fd);
}

TEST(OwnDescriptor, StaysOutOfTheProgramsWay) {
  const OwnDescriptor own(eventfd(0, 0));
  const auto number = static_cast<unsigned>(*own);
  EXPECT_GT(*own, 255);
  EXPECT_EQ(posix::close(*own), -1);
  EXPECT_EQ(posix::dup2(STDERR_FILENO, *own), -1);
  EXPECT_EQ(errno, EBUSY);

  const int neighbour = ::fcntl(STDERR_FILENO, F_DUPFD, *own);
  EXPECT_EQ(posix::close_range(number - 1, static_cast<unsigned>(neighbour), 0), 0);
  EXPECT_EQ(::fcntl(neighbour, F_GETFD), -1);
  EXPECT_EQ(::fcntl(*own, F_GETFD), FD_CLOEXEC);
}

TEST(Epoll, DoesNotPollIdleMembers) {
  const int set = posix::epoll_create1(0);
  const std::array<Tracked, 100> members;
  for (const Tracked& member : members) {
    epoll_event event{EPOLLIN, {.fd = member.fd}};
    ASSERT_EQ(posix::epoll_ctl(set, EPOLL_CTL_ADD, member.fd, &event), 0);
  }
  std::array<epoll_event, 4> events{};
  ASSERT_EQ(posix::epoll_pwait(set, events.data(), events.size(), 1, nullptr), 0);

  const int polls = members.back().file->polls;
  members.front().file->events = EPOLLIN;
  members.front().file->wake();
  for (int i = 0; i < 10; ++i) {
    ASSERT_EQ(posix::epoll_pwait(set, events.data(), events.size(), -1, nullptr), 1);
    EXPECT_EQ(int{events[0].data.fd}, members.front().fd);
  }
  EXPECT_EQ(members.back().file->polls, polls);
  for (const Tracked& member : members) posix::close(member.fd);
  posix::close(set);
}

TEST(Signals, AHandlerWaitsUntilItsThreadLeavesWeir) {
  static volatile std::sig_atomic_t calls = 0;
  calls = 0;
  allow_trampolines();
  install_trampolines();
  struct sigaction action {};
  action.sa_handler = [](int) { calls = calls + 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_NODEFER);
  ASSERT_EQ(posix::sigaction(SIGUSR1, &action, nullptr), 0);

  struct sigaction read_back {};
  posix::sigaction(SIGUSR1, nullptr, &read_back);
  EXPECT_EQ(read_back.sa_handler, action.sa_handler);
  EXPECT_EQ(read_back.sa_flags & SA_SIGINFO, 0);
  {
    const Inside inside;
    raise(SIGUSR1);
    EXPECT_EQ(calls, 0);
  }
  EXPECT_EQ(calls, 1);
}

TEST(Pieces, SkipEmptyBuffersAndResumeInsideOne) {
  std::string text = "abcde";
  const std::array<iovec, 4> vector{{{nullptr, 0}, {&text[0], 2}, {nullptr, 0}, {&text[2], 3}}};
  Pieces pieces(vector);
  EXPECT_EQ(pieces.front().size(), 2);
  pieces.advance(3);
  EXPECT_EQ(pieces.front().front(), std::byte{'d'});
  EXPECT_EQ(pieces.remaining(), 2);
  pieces.advance(2);
  EXPECT_TRUE(pieces.front().empty());
}

TEST(Addresses, AreMappedForAnIpv6SocketAndNotForRdma) {
  EXPECT_EQ(in_family(address("192.0.2.1:80"), AF_INET6), address("[::ffff:192.0.2.1]:80"));
  EXPECT_EQ(unmapped(address("[::ffff:192.0.2.1]:80")), address("192.0.2.1:80"));
  EXPECT_EQ(unmapped(address("[2001:db8::1]:80")), address("[2001:db8::1]:80"));
}

}  // namespace
}  // namespace weir::posix
