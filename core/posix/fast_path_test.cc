// What the steady fast path costs on a direct socket and on a bypass: no system call and no
// allocation.
#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>

#include "core/posix/calls.h"
#include "core/posix/kernel_pace.h"
#include "core/posix/process.h"
#include "core/posix/sleepers_test.h"
#include "core/posix/sockets_test.h"
#include "core/posix/waiting.h"

namespace {

thread_local bool marks_allocations = false;

// The tracer counts these apart from other system calls.
constexpr long kAllocationMark = SYS_getpgid;
constexpr long kBoundaryMark = SYS_getsid;
constexpr long kStallMark = SYS_getpriority;  // Its argument is when the stall may have begun.

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names for its own allocator.
extern "C" {

void* __libc_malloc(std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) {
  if (marks_allocations) syscall(kAllocationMark, 0);
  return __libc_malloc(size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) {
  if (marks_allocations) syscall(kAllocationMark, 0);
  return __libc_memalign(alignment, size);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

namespace weir::posix {
namespace {

constexpr int kRounds = 2000;

struct Cost {
  int system_calls = 0;
  int allocations = 0;
  Duration time{};
};

struct Scene {
  explicit Scene(Face face = Face::kRsockets) : face(face) {
    EXPECT_TRUE(face == Face::kRsockets || open_bypass(client, server));
    watch(server);
    watch(client);
    static_cast<void>(pipe(idle_pipe.data()) == 0);
  }

  void watch(int fd) const {
    epoll_event event{EPOLLIN, {.fd = fd}};
    posix::epoll_ctl(set, EPOLL_CTL_ADD, fd, &event);
  }

  // `wait` says whether it found the descriptor readable.
  bool round_trip(const std::function<bool(int)>& wait) const {
    std::array<char, 64> message{};
    const auto pass = [&](int from, int to) {
      return posix::write(from, message.data(), message.size()) == 64 && wait(to) &&
             posix::read(to, message.data(), message.size()) == 64;
    };
    return pass(client, server) && pass(server, client);
  }

  const Face face;
  const int listener = listening(tcp_socket(face));
  const int client = connecting(name_of(listener), face);
  const int server = accept_from(listener);
  const int set = posix::epoll_create1(0);
  std::array<int, 2> idle_pipe{};
};

using Waiter = std::function<bool(const Scene&, int)>;

bool by_epoll(const Scene& scene, int fd) {
  std::array<epoll_event, 4> events{};
  return posix::epoll_pwait(scene.set, events.data(), events.size(), -1, nullptr) == 1 &&
         events[0].data.fd == fd;
}

bool by_poll_beside(int other, int fd) {
  std::array<pollfd, 2> entries{{{other, POLLIN, 0}, {fd, POLLIN, 0}}};
  return posix::poll(entries.data(), entries.size(), -1) == 1 && entries[1].revents == POLLIN;
}

// On a busy machine the progress thread may still be at set-up's last event, with a lock held.
bool other_threads_come_to_sleep() {
  return std::ranges::all_of(std::filesystem::directory_iterator("/proc/self/task"),
                             [](const auto& task) {
                               const pid_t thread = std::stoi(task.path().filename());
                               return thread == gettid() || comes_to_sleep_in(SYS_ppoll, thread);
                             });
}

[[noreturn]] void be_traced(const Waiter& wait, bool watches_pipe, Face face) {
  ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
  raise(SIGSTOP);
  const Scene scene(face);
  if (watches_pipe) scene.watch(scene.idle_pipe[0]);
  const std::function<bool(int)> bound = [&](int fd) { return wait(scene, fd); };
  bool works = true;
  for (int i = 0; i < kRounds; ++i) works &= scene.round_trip(bound);
  syscall(kBoundaryMark, 0);
  marks_allocations = true;
  // A thread that loses its CPU for a whole tick is rightly taken for one that is away, and the
  // progress thread then acts on its connections. Such a round is played again, and so is the
  // first.
  Time last_start{};
  for (int counted = 0; counted < kRounds;) {
    const Time start = now();
    works &= scene.round_trip(bound);
    if (now() - std::exchange(last_start, start) < sockets::IntakeTicker::kPeriod) {
      ++counted;
      continue;
    }
    last_start = now();
    works &= scene.round_trip(bound) && other_threads_come_to_sleep();
    syscall(kStallMark, start.count());
  }
  syscall(kBoundaryMark, 0);
  _exit(works ? 0 : 1);
}

// Of the calling thread in kRounds round trips, once they are warm.
Cost cost_of(const Waiter& wait, bool watches_pipe = false, Face face = Face::kRsockets) {
  let_earlier_tests_end();
  const pid_t child = fork();
  if (child == 0) be_traced(wait, watches_pipe, face);
  int status = 0;
  waitpid(child, &status, 0);
  ptrace(PTRACE_SETOPTIONS, child, nullptr, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
  Cost cost;
  int boundaries = 0;
  std::vector<std::pair<Time, std::uint64_t>> calls;
  while (ptrace(PTRACE_SYSCALL, child, nullptr, nullptr) == 0 &&
         waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    __ptrace_syscall_info call{};
    ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY) continue;
    if (call.entry.nr == kBoundaryMark) {
      ++boundaries;
      cost.time = now() - cost.time;
    } else if (call.entry.nr == kStallMark) {
      const Time since(static_cast<Time::rep>(call.entry.args[0]));
      std::erase_if(calls, [&](const auto& seen) { return seen.first >= since; });
    } else if (boundaries == 1 && call.entry.nr != SYS_clock_gettime) {  // If there is no vDSO.
      calls.emplace_back(now(), call.entry.nr);
    }
  }
  for (const auto& [time, number] : calls) {
    ++(number == kAllocationMark ? cost.allocations : cost.system_calls);
  }
  EXPECT_EQ(status, 0);
  EXPECT_EQ(boundaries, 2);
  return cost;
}

void expect_free(const Cost& cost) {
  EXPECT_EQ(cost.system_calls, 0);
  EXPECT_EQ(cost.allocations, 0);
}

TEST(FastPath, TheCountsSeeBoth) {
  const Cost cost =
      cost_of([](const Scene&, int) { return !std::string(100, ' ').empty() && getppid() != 0; });
  EXPECT_EQ(cost.system_calls, 2 * kRounds);
  EXPECT_EQ(cost.allocations, 2 * kRounds);
}

TEST(FastPath, TransfersAreFree) {
  expect_free(cost_of([](const Scene&, int) { return true; }));
}

TEST(FastPath, PollAndSelectAreFree) {
  expect_free(cost_of([](const Scene&, int fd) { return by_poll_beside(-1, fd); }));
  expect_free(cost_of([](const Scene&, int fd) {
    fd_set readable{};
    FD_SET(fd, &readable);
    return posix::select(fd + 1, &readable, nullptr, nullptr, nullptr) == 1;
  }));
}

TEST(FastPath, EpollIsFree) { expect_free(cost_of(by_epoll)); }

// Event loops do that as they turn from writing to reading.
TEST(FastPath, ASocketThatIsAddedAnewForEachMessageIsNotArmed) {
  const Cost cost = cost_of([](const Scene& scene, int fd) {
    const int other = fd == scene.client ? scene.server : scene.client;
    posix::epoll_ctl(scene.set, EPOLL_CTL_DEL, other, nullptr);
    scene.watch(other);
    return by_epoll(scene, fd);
  });
  EXPECT_EQ(cost.system_calls, 0);
}

TEST(FastPath, NorIsOneThatAwaitsItsTurnInASlowLoop) {
  expect_free(cost_of([](const Scene& scene, int fd) {
    const bool is_ready = by_epoll(scene, fd);
    for (const Time end = now() + spin_time(); now() <= end;) {
    }
    return is_ready && by_epoll(scene, fd);
  }));
}

TEST(FastPath, AnIdleKernelDescriptorIsAskedAboutOnlyAtIntervals) {
  const Waiter by_poll = [](const Scene& scene, int fd) {
    return by_poll_beside(scene.idle_pipe[0], fd);
  };
  for (const Cost& cost : {cost_of(by_epoll, true), cost_of(by_poll)}) {
    EXPECT_LE(cost.system_calls, cost.time / KernelPace::kInterval + 1);
    EXPECT_EQ(cost.allocations, 0);
  }
}

// Only TCP can tell of a reset, so a wait on a bypass asks the kernel at the same intervals.
TEST(FastPath, ABypassAsksTheKernelOnlyAtIntervals) {
  const Waiter by_poll = [](const Scene&, int fd) { return by_poll_beside(-1, fd); };
  expect_free(cost_of([](const Scene&, int) { return true; }, false, Face::kLibc));
  for (const Waiter& wait : {Waiter(by_epoll), by_poll}) {
    const Cost cost = cost_of(wait, false, Face::kLibc);
    EXPECT_LE(cost.system_calls, cost.time / KernelPace::kInterval + 1);
    EXPECT_EQ(cost.allocations, 0);
  }
}

TEST(FastPath, ABusySocketDoesNotStarveAKernelDescriptor) {
  const Scene scene;
  scene.watch(scene.idle_pipe[0]);
  say(scene.client, "never read");
  const auto ready = [&] {
    std::array<epoll_event, 2> events{};
    std::array<pollfd, 2> entries{{{scene.idle_pipe[0], POLLIN, 0}, {scene.server, POLLIN, 0}}};
    return posix::epoll_pwait(scene.set, events.data(), events.size(), -1, nullptr) +
           posix::poll(entries.data(), entries.size(), -1);
  };
  for (int i = 0; i < 10 * KernelPace::kQuietLooks; ++i) ASSERT_EQ(ready(), 2);
  say(scene.idle_pipe[1], "x");
  std::this_thread::sleep_for(KernelPace::kInterval);
  EXPECT_EQ(ready(), 4);
  EXPECT_EQ(ready(), 4);  // Now that it has had something, the kernel is asked each time.
  for (const int fd : {scene.listener, scene.client, scene.server, scene.set}) posix::close(fd);
}

}  // namespace
}  // namespace weir::posix
