// What a loopback connection takes of its process, and what happens when that is not to be had.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <functional>
#include <string>

#include "backends/linux/child.h"
#include "backends/shm/arena.h"
#include "props/local/host.h"

namespace weir::props::local {
namespace {

using namespace std::chrono_literals;

// In this process each arena is mapped by both its ends.
std::size_t shared_bytes() {
  std::size_t pages = 0;
  std::vector<unsigned char> is_resident(shm::Arena::kBytes / os::page_bytes());
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("weir-shm") == std::string::npos) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void* const start = reinterpret_cast<void*>(std::stoul(line, nullptr, 16));
    EXPECT_EQ(mincore(start, shm::Arena::kBytes, is_resident.data()), 0);
    pages += static_cast<std::size_t>(std::ranges::count(is_resident, 1));
  }
  return pages * os::page_bytes() / 2;
}

TEST(Idle, AConnectionTakes64KiBAndOneDescriptorEvenAfterMegabytes) {
  constexpr std::size_t kConnections = 8;
  Host host;
  Listener listener = host.stack.listen(loopback()).value();
  std::vector<std::pair<Socket, Socket>> pairs(kConnections);
  static_cast<void>(pattern(1));
  const std::ptrdiff_t descriptors = open_descriptors();
  const std::size_t heap = mallinfo2().uordblks;
  const auto bytes_of_one = [&] {
    return (shared_bytes() + (mallinfo2().uordblks - heap) / 2) / kConnections;
  };
  const auto carry = [&](std::size_t bytes) {
    for (auto& [client, server] : pairs) {
      ASSERT_TRUE(sends(client, bytes) && sends(server, bytes));
      ASSERT_TRUE(receives(client, bytes) && receives(server, bytes));
    }
  };
  for (auto& pair : pairs) pair = host.connect(listener);
  carry(8000);
  std::cout << "  " << bytes_of_one() << " bytes at first\n";
  EXPECT_LE(bytes_of_one(), 64 * 1024U);
  carry(3'000'000);
  EXPECT_TRUE(eventually([&] { return bytes_of_one() <= 64 * 1024; })) << bytes_of_one();
  EXPECT_TRUE(eventually([&] { return host.progress.local_ring_bytes() == 0; }));
  std::cout << "  " << bytes_of_one() << " bytes after megabytes\n";
  EXPECT_EQ(open_descriptors() - descriptors, 2 * std::ssize(pairs));
}

// Of the calling thread, in 2,000 warm round trips that each call `also`.
int system_calls(const std::function<void()>& also) {
  constexpr long kBoundaryMark = SYS_getsid;
  os::Child child(
      [&] {
        ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
        raise(SIGSTOP);
        // A stall of a second would rightly shrink the rings.
        Host host({.buffers = {.idle = 1h}});
        auto [client, server] = host.pair();
        std::array<std::byte, 200> message{};
        const auto pass = [&](Socket& from, Socket& to) {
          PollEntry entry{&to, nullptr, {.readable = true}};
          if (from.send(message).value() + host.stack.poll({&entry, 1}).value() +
                  to.receive(message).value() !=
              2 * message.size() + 1) {
            _exit(1);
          }
        };
        for (int round = 0; round < 2; ++round) {
          // The control task wakes for a new timer, and holds a lock that a call would sleep for.
          std::this_thread::sleep_for(200ms);
          if (round == 1) syscall(kBoundaryMark, 0);
          for (int i = 0; i < 2000; ++i) {
            pass(client, server);
            pass(server, client);
            also();
          }
        }
        _exit(0);
      },
      {});
  int status = 0;
  waitpid(child.pid(), &status, 0);
  ptrace(PTRACE_SETOPTIONS, child.pid(), nullptr, PTRACE_O_TRACESYSGOOD);
  int calls = -1;
  while (ptrace(PTRACE_SYSCALL, child.pid(), nullptr, nullptr) == 0 &&
         waitpid(child.pid(), &status, 0) == child.pid() && WIFSTOPPED(status)) {
    __ptrace_syscall_info call{};
    ptrace(PTRACE_GET_SYSCALL_INFO, child.pid(), sizeof call, &call);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY || call.entry.nr == SYS_clock_gettime) continue;
    if (call.entry.nr == SYS_exit_group) return call.entry.args[0] == 0 ? calls : -1;
    if (calls >= 0 || call.entry.nr == kBoundaryMark) ++calls;
  }
  return -1;
}

TEST(Busy, APairWhoseCallsNeverWaitMakesNoSystemCall) {
  EXPECT_EQ(system_calls([] {}), 0);
  EXPECT_EQ(system_calls([] { getppid(); }), 2000);
}

rlim_t lowest_free_descriptor() {
  const int number = open("/dev/null", O_RDONLY);
  close(number);
  return static_cast<rlim_t>(number);
}

rlim_t address_space() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * os::page_bytes();
}

// Raises the limit step by step until a connection can be made, so that each step of set-up at
// either end is the one to fail.
void expect_clear_failures(int resource, rlim_t (*least)(), rlim_t step, std::errc code,
                           const std::string& cure) {
  Host host;
  Listener listener = host.stack.listen(loopback()).value();
  auto [old_client, old_server] = host.connect(listener);
  listener.set_nonblocking(true);
  const std::ptrdiff_t descriptors = open_descriptors();
  rlimit usual{};
  getrlimit(resource, &usual);
  for (rlim_t steps = 0;; ++steps) {
    ASSERT_LT(steps, 20U);
    const rlimit low{least() + steps * step, usual.rlim_max};
    ASSERT_EQ(setrlimit(resource, &low), 0);
    Result<Socket> client = host.stack.connect(listener.local_address());
    setrlimit(resource, &usual);

    // The connector is refused if it is the listener that lacks something.
    Result<Socket> server = Error(std::errc::operation_would_block, "");
    const bool asks_listener = client || client.error().code() == std::errc::connection_refused;
    ASSERT_TRUE(eventually([&] {
      server = listener.accept();
      return !asks_listener || server.error().code() != std::errc::operation_would_block;
    }));
    EXPECT_TRUE(sends(old_client, 1) && receives(old_server, 1));
    if (client) {
      EXPECT_NE(steps, 0U);
      EXPECT_TRUE(sends(*client, 100) && receives(server.value(), 100));
      return;
    }
    const Error error = asks_listener ? server.error() : client.error();
    EXPECT_EQ(error.code(), code) << error.message();
    EXPECT_NE(std::string(error.message()).find(cure), std::string::npos) << error.message();
    ASSERT_TRUE(eventually([&] {
      if (server) {
        EXPECT_EQ(end_of(*server), std::errc::connection_reset);
      }
      server = listener.accept();
      return open_descriptors() == descriptors;
    }));
  }
}

TEST(Scarcity, ALackOfDescriptorsFailsOneSocket) {
  expect_clear_failures(RLIMIT_NOFILE, lowest_free_descriptor, 1, std::errc::too_many_files_open,
                        "ulimit -n");
}

TEST(Scarcity, ALackOfAddressSpaceFailsOneSocket) {
  const auto with_room_for_the_heap = [] { return address_space() + 1'000'000; };
  expect_clear_failures(RLIMIT_AS, with_room_for_the_heap, shm::Arena::kBytes,
                        std::errc::not_enough_memory, "ulimit -v");
}

TEST(Scarcity, ALimitOnFileSizesFailsOneSocketAndRaisesNoSignal) {
  expect_clear_failures(
      RLIMIT_FSIZE, [] { return rlim_t{1'000'000}; }, shm::Arena::kBytes,
      std::errc::not_enough_memory, "ulimit -f");
}

TEST(Scarcity, AnEndThatCannotWakeItsPeerFailsAndSeesNoCleanEnd) {
  Host host;
  std::pair<Socket, Socket> ends = host.pair();
  std::jthread([&] {
    // The kernel has no buffer for this one thread's sendto().
    std::array<sock_filter, 4> filter{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sendto, 0, 1),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOBUFS),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{filter.size(), filter.data()};
    ASSERT_TRUE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    EXPECT_TRUE(ends.first.shutdown(Shutdown::kSend));
  }).join();
  ends.first.set_receive_timeout(30s);
  EXPECT_EQ(end_of(ends.first), std::errc::not_enough_memory);
}

}  // namespace
}  // namespace weir::props::local
