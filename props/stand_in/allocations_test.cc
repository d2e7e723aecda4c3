// Once a connection is warm, moving bytes allocates nothing, on any thread.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "props/pattern/pattern.h"
#include "props/stand_in/expect_carried.h"
#include "weir/verbs.h"

namespace {

std::atomic<std::uint64_t> allocations = 0;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names for its own allocator.
extern "C" {

void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t nmemb, std::size_t size);
void* __libc_realloc(void* ptr, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) {
  ++allocations;
  return __libc_malloc(size);
}

void* calloc(std::size_t nmemb, std::size_t size) {
  ++allocations;
  return __libc_calloc(nmemb, size);
}

void* realloc(void* ptr, std::size_t size) {
  ++allocations;
  return __libc_realloc(ptr, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) {
  ++allocations;
  return __libc_memalign(alignment, size);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

namespace weir::stand_in {
namespace {

// Weir's threads allocate on their first turns, and as they take down the last test's connections.
// So it is warm only once they have had the time for that, and for a tick, and have fallen quiet.
template <typename Work>
void warm_up(Work work) {
  for (int round = 0; round < 20; ++round) {
    const std::uint64_t before = allocations;
    for (int i = 0; i < 200; ++i) work();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    if (round != 0 && allocations == before) return;
  }
}

template <typename Work>
std::uint64_t allocations_in(Work work) {
  warm_up(work);
  const std::uint64_t before = allocations;
  for (int i = 0; i < 2000; ++i) work();
  return allocations - before;
}

class FastPath : public testing::Test {
 protected:
  void move(Socket& from, Socket& to, std::size_t bytes, std::size_t messages) {
    for (std::size_t i = 0; i < messages; ++i) from.send(ConstBytes(data_).first(bytes)).value();
    const Bytes room = Bytes(room_).first(bytes * messages);
    ASSERT_EQ(to.receive(room, {.wait_all = true}).value(), room.size());
  }

  static constexpr Options kSizes{.send_buffer_bytes = 128 << 10,
                                  .receive_buffer_bytes = 128 << 10};

  Stack& stack_ = verbs_stack();
  Listener listener_ = stack_.listen(any_port(), kSizes).value();
  Socket client_ = stack_.connect(listener_.local_address(), kSizes).value();
  Socket server_ = listener_.accept().value();
  const std::vector<std::byte> data_ = props::pattern(32 << 10);
  std::vector<std::byte> room_ = data_;
};

TEST_F(FastPath, TheCountSeesAllocations) {
  EXPECT_GE(allocations_in([this] { room_ = props::pattern(100); }), 2000);
}

TEST_F(FastPath, RoundTripsAllocateNothing) {
  const ExpectCarried carried;
  const auto round_trip = [this] {
    move(client_, server_, 64, 1);
    move(server_, client_, 64, 1);
  };
  EXPECT_EQ(allocations_in(round_trip), 0);
}

TEST_F(FastPath, BurstsAllocateNothing) {
  const ExpectCarried carried;
  EXPECT_EQ(allocations_in([this] { move(client_, server_, 64, 64); }), 0);
}

// On a busy host any of the others may have to sleep.
TEST_F(FastPath, ASocketsFirstSleepAllocatesNothing) {
  const auto sleep_on = [this](Socket& socket) {
    socket.set_receive_timeout(std::chrono::milliseconds(20));
    EXPECT_FALSE(socket.receive(room_));
  };
  for (int i = 0; i < 5; ++i) sleep_on(client_);
  const std::uint64_t before = allocations;
  sleep_on(server_);
  EXPECT_EQ(allocations - before, 0);
}

TEST_F(FastPath, BulkAllocatesNothing) {
  const ExpectCarried carried;
  EXPECT_EQ(allocations_in([this] { move(client_, server_, 32 << 10, 1); }), 0);
}

TEST_F(FastPath, PollingAReadySocketAllocatesNothing) {
  const ExpectCarried carried;
  client_.send(data_).value();
  std::array entries{PollEntry{.socket = &server_, .wanted = {.readable = true}}};
  EXPECT_EQ(allocations_in([&] { ASSERT_EQ(stack_.poll(entries).value(), 1); }), 0);
}

}  // namespace
}  // namespace weir::stand_in
