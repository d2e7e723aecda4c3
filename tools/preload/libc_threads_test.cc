// The preload's calls under real threads: this program links them in place of libc's. Run it with
// --config=tsan too.
#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <span>

#include "core/posix/direct.h"
#include "core/posix/life_cycle.h"
#include "props/pattern/pattern.h"
#include "props/stand_in/device_address.h"
#include "props/stand_in/threads.h"

namespace weir::stand_in {
namespace {

using namespace std::chrono_literals;
using props::pattern;

constexpr int kLongWaitMs = 60'000;

void send_in_pieces(int socket, std::span<const std::byte> data) {
  for (std::size_t i = 0; !data.empty(); ++i) {
    const ssize_t bytes = write(socket, data.data(), std::min(piece_length(i), data.size()));
    ASSERT_GT(bytes, 0) << errno;
    data = data.subspan(static_cast<std::size_t>(bytes));
  }
}

// Appends what one call gives, and returns its result.
ssize_t receive_into(std::vector<std::byte>& all, int socket, int flags = 0) {
  std::array<std::byte, 3000> buffer{};
  const ssize_t bytes = recv(socket, buffer.data(), buffer.size(), flags);
  if (bytes > 0) all.insert(all.end(), buffer.begin(), buffer.begin() + bytes);
  return bytes;
}

std::vector<std::byte> receive_all(int socket) {
  std::vector<std::byte> all;
  ssize_t bytes = 1;
  while (bytes > 0) bytes = receive_into(all, socket);
  EXPECT_EQ(bytes, 0) << errno;
  return all;
}

void watch(int set, int operation, int descriptor, std::uint32_t events, std::uint32_t tag = 0) {
  epoll_event event{events, {.u32 = tag}};
  ASSERT_EQ(epoll_ctl(set, operation, descriptor, &event), 0) << errno;
}

class LibcThreads : public testing::Test {
 protected:
  struct Pair {
    int client;
    int server;
  };

  LibcThreads() {
    socklen_t length = sizeof address_;
    EXPECT_EQ(bind(listener_, address(), length), 0);
    EXPECT_EQ(listen(listener_, 128), 0);
    EXPECT_EQ(getsockname(listener_, address(), &length), 0);
  }

  ~LibcThreads() override { close(listener_); }

  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  // TCP would pass all these tests too. Sockets that are not direct open their bypass as they go.
  static int by_rdma(int socket) {
    EXPECT_TRUE(!posix::is_direct(socket) || posix::connection_of(socket)) << errno;
    EXPECT_EQ(posix::is_direct(socket), std::getenv("WEIR_REQUIRE_RDMA") != nullptr);
    return socket;
  }

  int connect_one() {
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_EQ(connect(client, address(), sizeof address_), 0);
    return by_rdma(client);
  }

  int accept_one() const { return by_rdma(accept(listener_, nullptr, nullptr)); }

  Pair make_pair() {
    const Pair pair{connect_one(), accept_one()};
    char byte = 0;
    while (!posix::needs_weir(pair.client) || !posix::needs_weir(pair.server)) {
      if (write(pair.client, &byte, 1) != 1 || read(pair.server, &byte, 1) != 1) break;
    }
    return pair;
  }

  static void close_pair(Pair pair) {
    EXPECT_EQ(close(pair.client), 0);
    EXPECT_EQ(close(pair.server), 0);
  }

  sockaddr_in address_{AF_INET, 0, {inet_addr(kIpv4)}, {}};
  const int listener_ = socket(AF_INET, SOCK_STREAM, 0);
};

TEST_F(LibcThreads, OneWritesAndOneReadsAtEachEnd) {
  const Pair pair = make_pair();
  const std::array sent{pattern(500'003, 1), pattern(500'003, 2)};
  in_parallel(4, [&](unsigned i) {
    const int socket = i % 2 == 0 ? pair.client : pair.server;
    if (i >= 2) {
      EXPECT_TRUE(receive_all(socket) == sent[1 - i % 2]);
      return;
    }
    send_in_pieces(socket, sent[i]);
    EXPECT_EQ(shutdown(socket, SHUT_WR), 0);
  });
  close_pair(pair);
}

TEST_F(LibcThreads, OthersCopyAndAdjustASocketThatIsBusy) {
  const Pair pair = make_pair();
  const std::vector<std::byte> sent = pattern(500'000);
  std::atomic<bool> is_done = false;
  in_parallel(4, [&](unsigned i) {
    if (i == 0) {
      send_in_pieces(pair.client, sent);
      EXPECT_EQ(shutdown(pair.client, SHUT_WR), 0);
    } else if (i == 1) {
      EXPECT_TRUE(receive_all(pair.server) == sent);
      is_done = true;
    }
    for (; i >= 2 && !is_done; std::this_thread::sleep_for(50us)) {
      const int copy = dup(i == 2 ? pair.client : pair.server);
      int value = 1;
      socklen_t length = sizeof value;
      const timeval hour{3600, 0};
      EXPECT_EQ(setsockopt(copy, IPPROTO_TCP, TCP_NODELAY, &value, length), 0);
      EXPECT_EQ(setsockopt(copy, SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour), 0);
      EXPECT_EQ(getsockopt(copy, SOL_SOCKET, SO_ERROR, &value, &length), 0);
      EXPECT_EQ(value, 0);
      EXPECT_EQ(ioctl(copy, FIONREAD, &value), 0);
      EXPECT_EQ(fcntl(copy, F_SETFL, fcntl(copy, F_GETFL)), 0);
      EXPECT_EQ(close(copy), 0);
    }
  });
  close_pair(pair);
}

TEST_F(LibcThreads, NumbersPassBetweenSocketsAndPipes) {
  const std::vector<std::byte> sent = pattern(4000);
  in_parallel(6, [&](unsigned i) {
    for (int round = 0; round < 50; ++round) {
      std::array<int, 2> ends{-1, -1};  // To read, and to write.
      if (i < 2) {
        ends[0] = accept_one();
      } else if (i < 4) {
        ends[1] = connect_one();
      } else {
        ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
      }
      if (ends[1] >= 0) {
        send_in_pieces(ends[1], sent);
        EXPECT_EQ(close(ends[1]), 0);
      }
      if (ends[0] >= 0) {
        EXPECT_TRUE(receive_all(ends[0]) == sent);
        EXPECT_EQ(close(ends[0]), 0);
      }
    }
  });
}

TEST_F(LibcThreads, PollAndSelectLoseNoWakeUp) {
  const Pair pair = make_pair();
  const int idle = eventfd(0, 0);
  in_parallel(2, [&](unsigned i) {
    const int socket = i == 0 ? pair.client : pair.server;
    char byte = 0;
    for (int round = 0; round < 500; ++round) {
      if (i == 0) {
        std::this_thread::sleep_for(round % 20 * 5us);  // Around where spinning ends.
        ASSERT_EQ(write(socket, &byte, 1), 1);
        std::array<pollfd, 2> entries{{{idle, POLLIN, 0}, {socket, POLLIN, 0}}};
        ASSERT_EQ(poll(entries.data(), entries.size(), kLongWaitMs), 1);
        ASSERT_EQ(recv(socket, &byte, 1, MSG_DONTWAIT), 1);
      } else {
        fd_set readable{};
        FD_SET(socket, &readable);
        timeval limit{kLongWaitMs / 1000, 0};
        ASSERT_EQ(select(socket + 1, &readable, nullptr, nullptr, &limit), 1);
        ASSERT_EQ(recv(socket, &byte, 1, MSG_DONTWAIT), 1);
        ASSERT_EQ(write(socket, &byte, 1), 1);
      }
    }
  });
  close(idle);
  close_pair(pair);
}

// One thread accepts and adds, as others wait on the set. One-shot gives each socket to one at a
// time, so its bytes stay in order.
TEST_F(LibcThreads, WorkersShareAnEpollSet) {
  constexpr unsigned kSockets = 4;
  const std::vector<std::byte> sent = pattern(100'000);
  struct Served {
    std::mutex mutex;
    int socket = -1;
    std::vector<std::byte> received;
  };
  std::array<Served, kSockets> served;
  std::atomic<unsigned> ended = 0;
  const int set = epoll_create1(0);
  const int stop = eventfd(0, 0);
  watch(set, EPOLL_CTL_ADD, stop, EPOLLIN, kSockets);

  const auto work = [&] {
    for (epoll_event event{};;) {
      ASSERT_EQ(epoll_wait(set, &event, 1, kLongWaitMs), 1) << "a wake-up was lost";
      const std::uint32_t tag = event.data.u32;
      if (tag == kSockets) return;
      const std::scoped_lock lock(served[tag].mutex);
      if (receive_into(served[tag].received, served[tag].socket, MSG_DONTWAIT) != 0) {
        watch(set, EPOLL_CTL_MOD, served[tag].socket, EPOLLIN | EPOLLONESHOT, tag);
        continue;
      }
      EXPECT_EQ(close(served[tag].socket), 0);
      if (++ended == kSockets) eventfd_write(stop, 1);
    }
  };
  in_parallel(kSockets + 4, [&](unsigned i) {
    if (i > kSockets) return work();
    if (i < kSockets) {
      const int client = connect_one();
      send_in_pieces(client, sent);
      close(client);
    }
    for (std::uint32_t tag = 0; i == kSockets && tag < kSockets; ++tag) {
      const std::scoped_lock lock(served[tag].mutex);
      served[tag].socket = accept_one();
      watch(set, EPOLL_CTL_ADD, served[tag].socket, EPOLLIN | EPOLLONESHOT, tag);
    }
  });
  for (const Served& one : served) EXPECT_TRUE(one.received == sent);
  close(stop);
  close(set);
}

TEST_F(LibcThreads, EdgesDriveBothEndsOfATransfer) {
  const Pair pair = make_pair();
  const std::vector<std::byte> sent = pattern(3'000'000);
  std::vector<std::byte> received;
  in_parallel(2, [&](unsigned i) {
    const int set = epoll_create1(0);
    watch(set, EPOLL_CTL_ADD, i == 0 ? pair.client : pair.server,
          EPOLLET | (i == 0 ? EPOLLOUT : EPOLLIN));
    for (std::size_t done = 0; done < sent.size();) {
      const ssize_t bytes = i == 0
                                ? send(pair.client, &sent[done], sent.size() - done, MSG_DONTWAIT)
                                : receive_into(received, pair.server, MSG_DONTWAIT);
      if (bytes > 0) {
        done += static_cast<std::size_t>(bytes);
        continue;
      }
      ASSERT_EQ(errno, EAGAIN);
      epoll_event event{};
      ASSERT_EQ(epoll_wait(set, &event, 1, kLongWaitMs), 1) << "an edge was lost";
    }
    close(set);
  });
  EXPECT_TRUE(received == sent);
  close_pair(pair);
}

// As with TCP, a call that has begun keeps the socket, and a later one finds a bad descriptor. One
// that begins in the middle of a direct socket's close finds the kernel's unconnected stand-in.
TEST_F(LibcThreads, ACloseRacesWithAReceive) {
  for (int round = 0; round < 60; ++round) {
    const Pair pair = make_pair();
    const bool is_direct = posix::is_direct(pair.server);
    in_parallel(2, [&](unsigned i) {
      char byte = 'x';
      if (i == 0) {
        const ssize_t bytes = recv(pair.server, &byte, 1, 0);
        const bool is_gone = errno == EBADF || (is_direct && errno == ENOTCONN);
        EXPECT_TRUE(bytes == 1 || (bytes < 0 && is_gone)) << bytes << ", errno " << errno;
        return;
      }
      std::this_thread::sleep_for(round * 5us);
      EXPECT_EQ(close(pair.server), 0);
      send(pair.client, &byte, 1, MSG_NOSIGNAL);
    });
    std::vector<std::byte> none;
    EXPECT_LE(receive_into(none, pair.client), 0) << "the last user closes the connection";
    close(pair.client);
  }
}

TEST_F(LibcThreads, SocketsLeaveASetThatIsWaitedOn) {
  const int set = epoll_create1(0);
  const int stop = eventfd(0, 0);
  watch(set, EPOLL_CTL_ADD, stop, EPOLLIN, 1);
  const std::jthread waiter([&] {
    for (epoll_event event{}; event.data.u32 != 1;) {
      ASSERT_EQ(epoll_wait(set, &event, 1, kLongWaitMs), 1);
    }
  });
  for (int round = 0; round < 60; ++round) {
    const Pair pair = make_pair();
    watch(set, EPOLL_CTL_ADD, pair.server, EPOLLIN | EPOLLET);
    ASSERT_EQ(write(pair.client, "x", 1), 1);
    if (round % 2 == 0) watch(set, EPOLL_CTL_DEL, pair.server, 0);
    close_pair(pair);
  }
  eventfd_write(stop, 1);
}

TEST_F(LibcThreads, AShutdownWakesThoseWhoAccept) {
  in_parallel(3, [&](unsigned i) {
    if (i == 0) {
      std::this_thread::sleep_for(5ms);
      EXPECT_EQ(shutdown(listener_, SHUT_RDWR), 0);
    } else {
      EXPECT_EQ(accept(listener_, nullptr, nullptr), -1);
      EXPECT_EQ(errno, EINVAL);
    }
  });
}

}  // namespace
}  // namespace weir::stand_in
