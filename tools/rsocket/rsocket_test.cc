// The C API on the stand-in, for what it adds to TCP's behaviour and where it departs from it.
#include <arpa/inet.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/tcp.h>
#include <rdma/rsocket.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <string>
#include <thread>

#include "backends/linux/status/listing.h"
#include "props/pattern/pattern.h"
#include "props/stand_in/expect_carried.h"
#include "tools/rsocket/repoll.h"

namespace weir::rsockets {
namespace {

#define EXPECT_FAILS(call, error)                \
  do {                                           \
    const auto result = static_cast<long>(call); \
    const int number = errno;                    \
    EXPECT_EQ(result, -1) << #call;              \
    EXPECT_EQ(number, error) << #call;           \
  } while (false)

int set(int socket, int name, int value) {
  return rsetsockopt(socket, SOL_RDMA, name, &value, sizeof value);
}

int get(int socket, int name, int level = SOL_RDMA) {
  int value = -1;
  socklen_t length = sizeof value;
  EXPECT_EQ(rgetsockopt(socket, level, name, &value, &length), 0);
  return value;
}

std::string receive(int socket, std::size_t bytes) {
  std::string text(bytes, '\0');
  text.resize(static_cast<std::size_t>(rrecv(socket, text.data(), bytes, MSG_WAITALL)));
  return text;
}

class Rsocket : public testing::Test {
 protected:
  Rsocket() {
    socklen_t length = sizeof address_;
    EXPECT_EQ(rbind(listener_, address(), length), 0);
    EXPECT_EQ(rgetsockname(listener_, address(), &length), 0);
  }

  ~Rsocket() override {
    for (const int socket : {listener_, client_, server_}) rclose(socket);
  }

  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  void connect() {
    ASSERT_EQ(rlisten(listener_, 1), 0);
    ASSERT_EQ(rconnect(client_, address(), sizeof address_), 0);
    server_ = raccept(listener_, nullptr, nullptr);
    ASSERT_GE(server_, 0);
  }

  sockaddr_in address_{AF_INET, 0, {inet_addr(stand_in::kIpv4)}, {}};
  int listener_ = rsocket(AF_INET, SOCK_STREAM, 0);
  int client_ = rsocket(AF_INET, SOCK_STREAM, IPPROTO_TCP);
  int server_ = -1;
};

TEST_F(Rsocket, EveryFormOfSendAndReceiveMovesBytes) {
  connect();
  const stand_in::ExpectCarried carried;
  std::string pair = "de";
  std::array<iovec, 2> pieces{{{pair.data(), 1}, {pair.data() + 1, 1}}};
  msghdr message{};
  message.msg_iov = pieces.data();
  message.msg_iovlen = pieces.size();
  EXPECT_EQ(rsend(client_, "a", 1, 0), 1);
  EXPECT_EQ(rwrite(client_, "b", 1), 1);
  EXPECT_EQ(rsendto(client_, "c", 1, 0, nullptr, 0), 1);
  EXPECT_EQ(rwritev(client_, pieces.data(), 2), 2);
  pair = "fg";
  EXPECT_EQ(rsendmsg(client_, &message, 0), 2);
  EXPECT_EQ(rshutdown(client_, SHUT_WR), 0);

  std::string all(7, '\0');
  ASSERT_EQ(rrecv(server_, all.data(), 7, MSG_PEEK | MSG_WAITALL), 7);
  EXPECT_EQ(all, "abcdefg");
  EXPECT_EQ(rread(server_, all.data(), 1), 1);
  EXPECT_EQ(rreadv(server_, pieces.data(), 2), 2);
  EXPECT_EQ(pair, "bc");
  EXPECT_EQ(rrecvmsg(server_, &message, 0), 2);
  EXPECT_EQ(pair, "de");
  EXPECT_EQ(receive(server_, 9), "fg");
}

TEST_F(Rsocket, RrecvfromNamesThePeer) {
  connect();
  ASSERT_EQ(rsend(server_, "a", 1, 0), 1);
  sockaddr_in from{};
  socklen_t length = sizeof from;
  char byte = 0;
  ASSERT_EQ(rrecvfrom(client_, &byte, 1, 0, reinterpret_cast<sockaddr*>(&from), &length), 1);
  EXPECT_EQ(length, sizeof from);
  EXPECT_EQ(from.sin_port, address_.sin_port);
}

TEST_F(Rsocket, ASendToAPeerThatHasGoneRaisesNoSignal) {
  connect();
  ASSERT_EQ(rclose(std::exchange(server_, -1)), 0);
  ASSERT_EQ(receive(client_, 1), "");
  while (rsend(client_, "a", 1, 0) == 1) std::this_thread::yield();
  char byte = 0;
  const iovec piece{&byte, 1};
  EXPECT_FAILS(rsend(client_, "a", 1, 0), ECONNRESET);
  EXPECT_FAILS(rwrite(client_, "a", 1), ECONNRESET);
  EXPECT_FAILS(rwritev(client_, &piece, 1), ECONNRESET);
}

TEST_F(Rsocket, NeverFallsBackToTcp) {
  const int tcp = socket(AF_INET, SOCK_STREAM, 0);
  socklen_t length = sizeof address_;
  ASSERT_EQ(listen(tcp, 1), 0);
  ASSERT_EQ(getsockname(tcp, address(), &length), 0);
  address_.sin_addr.s_addr = inet_addr(stand_in::kIpv4);
  EXPECT_FAILS(rconnect(client_, address(), length), ECONNREFUSED);
  close(tcp);
}

TEST_F(Rsocket, AWildcardListenerTakesRdmaAndLoopback) {
  const int wildcard = rsocket(AF_INET, SOCK_STREAM, 0);
  socklen_t length = sizeof address_;
  ASSERT_EQ(rlisten(wildcard, 1), 0);
  ASSERT_EQ(rgetsockname(wildcard, address(), &length), 0);
  const auto path_of = [](int socket) {
    std::optional<status::Path> path;
    for (const status::Line& line : status::list_sockets()) {
      if (line.pid == getpid() && line.socket.descriptor == socket) path = line.socket.path;
    }
    return path;
  };
  EXPECT_EQ(path_of(wildcard), status::Path::kRdmaAndSharedMemory);

  for (const auto& [host, path] : {std::pair("127.0.0.1", status::Path::kSharedMemory),
                                   {stand_in::kIpv4, status::Path::kRdma}}) {
    address_.sin_addr.s_addr = inet_addr(host);
    const int client = rsocket(AF_INET, SOCK_STREAM, 0);
    ASSERT_EQ(rconnect(client, address(), length), 0);
    const int server = raccept(wildcard, nullptr, nullptr);
    ASSERT_EQ(rsend(client, "a", 1, 0), 1);
    EXPECT_EQ(receive(server, 1), "a");
    EXPECT_EQ(path_of(server), path) << host;
    for (const int socket : {client, server}) rclose(socket);
  }
  rclose(wildcard);
}

TEST_F(Rsocket, ALoopbackAddressAndAnAdaptersDoNotMix) {
  ASSERT_EQ(rlisten(listener_, 1), 0);
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  ASSERT_EQ(rbind(client_, reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback), 0);
  EXPECT_FAILS(rconnect(client_, address(), sizeof address_), EADDRNOTAVAIL);
}

TEST_F(Rsocket, ConnectsWithoutWaiting) {
  ASSERT_EQ(rlisten(listener_, 1), 0);
  ASSERT_EQ(rfcntl(client_, F_SETFL, O_NONBLOCK), 0);
  EXPECT_NE(rfcntl(client_, F_GETFL) & O_NONBLOCK, 0);
  EXPECT_FAILS(rconnect(client_, address(), sizeof address_), EINPROGRESS);
  pollfd entry{client_, POLLOUT, 0};
  ASSERT_EQ(rpoll(&entry, 1, -1), 1);
  EXPECT_EQ(get(client_, SO_ERROR, SOL_SOCKET), 0);
  char byte = 0;
  EXPECT_FAILS(rrecv(client_, &byte, 1, 0), EAGAIN);
}

TEST_F(Rsocket, RefusesDatagramsAndSaysSoOnce) {
  testing::internal::CaptureStderr();
  EXPECT_FAILS(rsocket(AF_INET, SOCK_DGRAM, 0), ENOTSUP);
  EXPECT_FAILS(rsocket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK, IPPROTO_UDP), ENOTSUP);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("weir: [^\n]*no datagram sockets; [^\n]*\n"));
  EXPECT_FAILS(rsocket(AF_UNIX, SOCK_STREAM, 0), ENOTSUP);
}

TEST_F(Rsocket, AnyOtherDescriptorIsBadAndStaysOpen) {
  const int file = open("/dev/null", O_RDWR);
  for (const int bad : {file, -1, 1 << 30}) {
    char byte = 0;
    EXPECT_FAILS(rread(bad, &byte, 1), EBADF);
    EXPECT_FAILS(rsend(bad, &byte, 1, 0), EBADF);
    EXPECT_FAILS(rfcntl(bad, F_GETFL), EBADF);
    EXPECT_FAILS(set(bad, RDMA_SQSIZE, 16), EBADF);
    EXPECT_FAILS(riomap(bad, &byte, 1, PROT_WRITE, 0, 0), EBADF);
    EXPECT_FAILS(riowrite(bad, &byte, 1, 0, 0), EBADF);
    EXPECT_FAILS(rclose(bad), EBADF);
  }
  EXPECT_EQ(close(file), 0);
}

TEST_F(Rsocket, SizesAreInheritedAndFixedOnceConnected) {
  ASSERT_EQ(set(listener_, RDMA_SQSIZE, 33), 0);
  ASSERT_EQ(set(listener_, RDMA_RQSIZE, 44), 0);
  ASSERT_EQ(set(listener_, RDMA_INLINE, 96), 0);
  ASSERT_EQ(set(listener_, RDMA_IOMAPSIZE, 3), 0);
  connect();
  EXPECT_EQ(get(server_, RDMA_SQSIZE), 33);
  EXPECT_EQ(get(server_, RDMA_RQSIZE), 44);
  EXPECT_EQ(get(server_, RDMA_INLINE), 96);
  EXPECT_EQ(get(server_, RDMA_IOMAPSIZE), 3);
  EXPECT_FAILS(set(server_, RDMA_SQSIZE, 64), EINVAL);
  EXPECT_FAILS(set(client_, RDMA_INLINE, 0), EINVAL);
}

TEST_F(Rsocket, AnImpossibleSizeBecomesTheNearestPossible) {
  ASSERT_EQ(set(client_, RDMA_SQSIZE, 0), 0);
  ASSERT_EQ(set(client_, RDMA_RQSIZE, -1), 0);
  ASSERT_EQ(set(client_, RDMA_INLINE, 1 << 20), 0);
  ASSERT_EQ(set(client_, RDMA_IOMAPSIZE, 700), 0);
  EXPECT_EQ(get(client_, RDMA_SQSIZE), 8);
  EXPECT_EQ(get(client_, RDMA_RQSIZE), 65534);
  EXPECT_EQ(get(client_, RDMA_IOMAPSIZE), 512);
  connect();
  EXPECT_EQ(get(client_, RDMA_INLINE), 512);  // The device's limit.
}

TEST_F(Rsocket, RefusesMalformedOptions) {
  int value = 16;
  socklen_t length = 1;
  EXPECT_FAILS(set(client_, 99, 1), ENOTSUP);
  EXPECT_FAILS(rsetsockopt(client_, SOL_RDMA, RDMA_SQSIZE, &value, 1), EINVAL);
  EXPECT_FAILS(rsetsockopt(client_, SOL_RDMA, RDMA_SQSIZE, nullptr, sizeof value), EFAULT);
  EXPECT_FAILS(rgetsockopt(client_, SOL_RDMA, RDMA_SQSIZE, &value, &length), EINVAL);
  EXPECT_EQ(set(client_, RDMA_ROUTE, 0), 0);
  EXPECT_EQ(rsetsockopt(client_, IPPROTO_TCP, TCP_NODELAY, &value, sizeof value), 0);
}

TEST_F(Rsocket, RselectTakesAPipeTooAndKeepsItsTimeOut) {
  connect();
  std::array<int, 2> pipe_ends{};
  ASSERT_EQ(pipe(pipe_ends.data()), 0);
  fd_set readable;
  timeval timeout{0, 1000};
  const auto wait = [&](timeval* limit) {
    FD_ZERO(&readable);
    FD_SET(server_, &readable);
    FD_SET(pipe_ends[0], &readable);
    return rselect(FD_SETSIZE, &readable, nullptr, nullptr, limit);
  };
  EXPECT_EQ(wait(&timeout), 0);
  EXPECT_EQ(timeout.tv_usec, 1000);
  ASSERT_EQ(rsend(client_, "a", 1, 0), 1);
  EXPECT_EQ(wait(nullptr), 1);
  ASSERT_EQ(write(pipe_ends[1], "a", 1), 1);
  EXPECT_EQ(wait(nullptr), 2);
  for (const int end : pipe_ends) close(end);
}

TEST_F(Rsocket, RepollReportsALevel) {
  connect();
  const int set = repoll_create(0);
  epoll_event event{EPOLLIN, {.u64 = 77}};
  ASSERT_EQ(repoll_ctl(set, EPOLL_CTL_ADD, server_, &event), 0);
  EXPECT_FAILS(repoll_ctl(set, EPOLL_CTL_ADD, server_, &event), EEXIST);
  EXPECT_EQ(repoll_wait(set, &event, 1, 0), 0);
  ASSERT_EQ(rsend(client_, "a", 1, 0), 1);
  for (int i = 0; i < 2; ++i) {
    event = {};
    ASSERT_EQ(repoll_wait(set, &event, 1, -1), 1);
    EXPECT_EQ(std::uint64_t{event.data.u64}, 77);
  }
  EXPECT_EQ(rclose(set), 0);
  EXPECT_FAILS(repoll_wait(set, &event, 1, 0), EBADF);
}

class Iomap : public Rsocket {
 protected:
  Iomap() {
    set(client_, RDMA_IOMAPSIZE, 1);
    connect();
  }

  // A message tells the peer that what came before it has landed.
  static void synchronise(int from, int to) {
    ASSERT_EQ(rsend(from, "s", 1, 0), 1);
    ASSERT_EQ(receive(to, 1), "s");
  }

  const std::vector<std::byte> data_ = props::pattern(700'001);
  std::vector<std::byte> memory_ = std::vector<std::byte>(data_.size());
};

TEST_F(Iomap, AWriteLandsInThePeersMemory) {
  const stand_in::ExpectCarried carried;
  ASSERT_EQ(riomap(server_, memory_.data(), memory_.size(), PROT_WRITE, 0, 4096), 4096);
  synchronise(server_, client_);
  EXPECT_EQ(riowrite(client_, data_.data() + 5, data_.size() - 5, 4096 + 5, 0), data_.size() - 5);
  EXPECT_EQ(riowrite(client_, data_.data(), 5, 4096, 0), 5);
  synchronise(client_, server_);
  EXPECT_TRUE(memory_ == data_);
  EXPECT_EQ(riounmap(server_, memory_.data(), memory_.size()), 0);
  EXPECT_FAILS(riounmap(server_, memory_.data(), memory_.size()), EINVAL);
}

TEST_F(Iomap, AWriteStopsAtTheEndOfTheMapping) {
  const off_t offset = riomap(server_, memory_.data(), 100, PROT_WRITE, 0, -1);
  ASSERT_EQ(offset, reinterpret_cast<off_t>(memory_.data()));
  synchronise(server_, client_);
  EXPECT_EQ(riowrite(client_, data_.data(), 200, offset + 40, 0), 60);
  EXPECT_FAILS(riowrite(client_, data_.data(), 1, offset + 100, 0), EINVAL);
  synchronise(client_, server_);
  EXPECT_EQ(memory_[99], data_[59]);
  EXPECT_EQ(memory_[100], std::byte{});
  EXPECT_EQ(riounmap(server_, memory_.data(), 100), 0);
}

TEST_F(Iomap, TheWriterDecidesHowManyMappingsThereAre) {
  EXPECT_FAILS(riomap(client_, memory_.data(), 10, PROT_WRITE, 0, 0), ENOMEM);
  ASSERT_EQ(riomap(server_, memory_.data(), 10, PROT_WRITE, 0, 0), 0);
  EXPECT_FAILS(riomap(server_, memory_.data() + 10, 10, PROT_WRITE, 0, 10), ENOMEM);
  ASSERT_EQ(riounmap(server_, memory_.data(), 10), 0);
  EXPECT_EQ(riomap(server_, memory_.data() + 10, 10, PROT_WRITE, 0, 10), 10);
  EXPECT_EQ(rclose(std::exchange(server_, -1)), 0);  // With a mapping left.
}

TEST_F(Iomap, ALocalMappingTakesNoSlot) {
  EXPECT_FAILS(riomap(client_, memory_.data(), 10, PROT_READ, 0, 0), EINVAL);
  EXPECT_EQ(riomap(client_, memory_.data(), 10, PROT_NONE, 0, 7), 7);
  EXPECT_EQ(riounmap(client_, memory_.data(), 10), 0);
  EXPECT_FAILS(riounmap(client_, memory_.data(), 10), EINVAL);
}

}  // namespace
}  // namespace weir::rsockets
