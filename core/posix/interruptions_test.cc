// A signal that comes in the middle of a wait, but while the thread is not asleep in the kernel.
#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <future>
#include <set>

#include "core/posix/answer.h"
#include "core/posix/calls.h"
#include "core/posix/signals.h"
#include "core/posix/sleepers_test.h"
#include "core/posix/sockets_test.h"
#include "core/posix/table.h"

namespace weir::posix {
namespace {

// A call on a thread of its own.
class Caller {
 public:
  explicit Caller(const std::function<int()>& call)
      : result_(std::async(std::launch::async, [this, call] {
          id_ = gettid();
          id_.notify_all();
          return from_libc(call());
        })) {}

  [[nodiscard]] bool comes_to_sleep_in(long system_call) const {
    id_.wait(0);
    return posix::comes_to_sleep_in(system_call, id_);
  }

  void interrupt() const { tgkill(getpid(), id_, SIGUSR2); }
  int result() { return result_.get(); }

 private:
  std::atomic<pid_t> id_ = 0;
  std::future<int> result_;
};

// Like a connection, it wakes its watchers only if it has been armed.
class Member final : public File {
 public:
  Member() : File(Kind::kDirectSocket) {}

  Side side() const override { return Side::kWeir; }
  View poll(const Query& how) override {
    if (how.will_sleep) is_armed_ = true;
    if (how.will_sleep == signals_when_armed && will_signal.exchange(false)) raise(SIGUSR2);
    return {.events = events, .rewards_spinning = true};
  }

  void stir() {
    if (is_armed_.exchange(false)) wake();
  }

  std::atomic<std::uint32_t> events = 0;
  std::atomic<bool> will_signal = false;
  std::atomic<bool> signals_when_armed = false;

 private:
  void on_close() override {}

  std::atomic<bool> is_armed_ = false;
};

class Interrupted : public testing::Test {
 protected:
  Interrupted() {
    allow_trampolines();
    install_trampolines();
    struct sigaction action {};
    action.sa_handler = [](int) {};
    posix::sigaction(SIGUSR2, &action, &previous_);

    {
      const Inside inside;
      table::install(fd_, member_);
    }
    epoll_event event{EPOLLIN, {}};
    EXPECT_EQ(posix::epoll_ctl(set_, EPOLL_CTL_ADD, fd_, &event), 0);
  }

  ~Interrupted() override {
    EXPECT_LT(now() - start_, std::chrono::seconds(kPatienceSeconds)) << "a call slept it out";
    for (const int fd : {set_, fd_}) posix::close(fd);
    posix::sigaction(SIGUSR2, &previous_, nullptr);
  }

  [[nodiscard]] int wait(const sigset_t* mask = nullptr) const {
    epoll_event event{};
    return posix::epoll_pwait(set_, &event, 1, kPatienceSeconds * 1000, mask);
  }

  const Time start_ = now();
  const std::shared_ptr<Member> member_ = std::make_shared<Member>();
  const int fd_ = eventfd(0, 0);
  const int set_ = posix::epoll_create1(0);
  struct sigaction previous_ {};
};

TEST_F(Interrupted, EpollDoesNotGoToSleep) {
  member_->will_signal = member_->signals_when_armed = true;
  EXPECT_EQ(from_libc(wait()), -EINTR);
}

TEST_F(Interrupted, AWaitWithAMaskEndsUnlessTheSignalIsInIt) {
  sigset_t mask;
  sigemptyset(&mask);
  const auto poll_for = [&](const timespec& limit) {
    pollfd entry{fd_, POLLIN, 0};
    member_->will_signal = true;
    return from_libc(posix::ppoll(&entry, 1, &limit, &mask));
  };
  member_->will_signal = member_->signals_when_armed = true;
  EXPECT_EQ(from_libc(wait(&mask)), -EINTR);
  EXPECT_EQ(poll_for({kPatienceSeconds, 0}), -EINTR);
  sigaddset(&mask, SIGUSR2);
  EXPECT_EQ(poll_for({0, 20'000'000}), 0);
}

TEST_F(Interrupted, EpollLeavesItsUnarmedMembersToAnotherSleeper) {
  const auto wait_then_make_ready = [&] {
    const int count = from_libc(wait());
    if (count == -EINTR) {
      member_->events = EPOLLIN;
      member_->stir();
    }
    return to_libc(count);
  };
  Caller one(wait_then_make_ready);
  EXPECT_TRUE(one.comes_to_sleep_in(SYS_epoll_pwait2));
  Caller other(wait_then_make_ready);
  EXPECT_TRUE(other.comes_to_sleep_in(SYS_epoll_pwait2));
  member_->will_signal = true;
  member_->stir();
  EXPECT_EQ((std::multiset{one.result(), other.result()}), (std::multiset{-EINTR, 1}));
}

}  // namespace
}  // namespace weir::posix
