// One process of the soak: a plain POSIX program that serves one port and dials all the others.
//
// Usage: node NUMBER SEED PATIENCE_SECONDS [FAULT]
//
// It dials while the file `go` exists, keeps its totals in `totals.NUMBER`, and exits only to
// report a failure. The first nodes are never killed, so between them nothing may go wrong.
#include <arpa/inet.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <list>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "props/pattern/pattern.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Bytes = std::vector<std::byte>;

constexpr unsigned kNodes = 4;
constexpr unsigned kSteadyNodes = 2;
constexpr unsigned kDialers = 4;
constexpr unsigned kFirstPort = 7400;
constexpr unsigned kLargestMessageBits = 18;

unsigned self = 0;
std::string_view fault;  // A misdeed of this program's, to show that the soak notices it.

std::atomic<std::uint64_t> completed;
std::atomic<std::uint64_t> broken;
std::atomic<std::uint64_t> bytes_checked;

[[noreturn]] void fail(const std::string& what) {
  std::fprintf(stderr, "node %u: %s\n", self, what.c_str());
  _exit(1);
}

// A call failed, as it may when the peer is killed.
struct Broken {
  const char* call;
  int error = errno;
};

class Dice {
 public:
  explicit Dice(std::uint32_t seed) : random_(seed) {}

  std::uint32_t any() { return static_cast<std::uint32_t>(random_()); }
  std::uint32_t below(std::uint32_t limit) { return any() % limit; }
  std::uint32_t size() { return 1 + below(2U << below(kLargestMessageBits)); }

 private:
  std::minstd_rand random_;
};

struct Header {
  std::uint32_t seed;
  std::uint32_t request_bytes;
  std::uint32_t reply_bytes;
};

// Moves bytes in pieces of any size. Half of all connections block, and the others poll.
class Connection {
 public:
  Connection(int socket, std::uint32_t seed) : socket_(socket), dice_(seed) {
    if (dice_.below(2) == 0) fcntl(socket_, F_SETFL, O_NONBLOCK);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    if (fault != "connection") close(socket_);
  }

  void connect_to(const sockaddr_in& address) {
    if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return;
    if (errno != EINPROGRESS) throw Broken{"connect"};
    await(POLLOUT);
    int error = 0;
    socklen_t length = sizeof error;
    getsockopt(socket_, SOL_SOCKET, SO_ERROR, &error, &length);
    if (error != 0) throw Broken{"connect", error};
  }

  void send_all(std::span<const std::byte> rest) {
    while (!rest.empty()) {
      const ssize_t sent = send(socket_, rest.data(), piece_of(rest.size()), MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN) throw Broken{"send"};
      if (sent < 0) await(POLLOUT);
      if (sent > 0) rest = rest.subspan(static_cast<std::size_t>(sent));
    }
  }

  // False if the stream ends cleanly before the first byte.
  bool receive_all(std::span<std::byte> all) {
    for (std::span<std::byte> rest = all; !rest.empty();) {
      const ssize_t received = recv(socket_, rest.data(), piece_of(rest.size()), 0);
      if (received == 0 && rest.size() == all.size()) return false;
      if (received == 0) fail("a stream that lost bytes ended cleanly");
      if (received < 0 && errno != EAGAIN) throw Broken{"recv"};
      if (received < 0) await(POLLIN);
      if (received > 0) rest = rest.subspan(static_cast<std::size_t>(received));
    }
    return true;
  }

  // The pause sets the pace, and makes it likely that a kill cuts a message.
  void send_pattern(std::uint32_t seed, std::uint32_t length) {
    Bytes bytes = weir::props::pattern(length, seed);
    if (fault == "byte") bytes[dice_.below(length)] ^= std::byte{1};
    const std::size_t cut = dice_.below(length);
    send_all(std::span(bytes).first(cut));
    std::this_thread::sleep_for(dice_.below(2) * dice_.below(500) * 1ms);
    send_all(std::span(bytes).subspan(cut));
  }

  void expect_pattern(std::uint32_t seed, std::uint32_t length) {
    Bytes bytes(length);
    if (!receive_all(bytes)) {
      fail("a stream that lost bytes ended cleanly");
    }
    if (weir::props::matching_bytes(seed, 0, bytes) != length) fail("a wrong byte arrived");
    bytes_checked += length;
  }

  // By a plain close, a reset, or a shutdown that the peer answers.
  void end() {
    const std::uint32_t way = dice_.below(4);
    if (way == 0) {
      const linger at_once{1, 0};
      setsockopt(socket_, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    } else if (way == 1) {
      if (shutdown(socket_, SHUT_WR) != 0) throw Broken{"shutdown"};
      std::array<std::byte, 1> extra{};
      if (receive_all(extra)) fail("a wrong byte arrived after the last");
    }
  }

 private:
  std::size_t piece_of(std::size_t bytes) {
    return dice_.below(3) == 0 ? bytes : std::min<std::size_t>(bytes, dice_.size());
  }

  void await(short events) const {
    pollfd entry{socket_, events, 0};
    if (poll(&entry, 1, -1) != 1) fail("poll failed");
  }

  int socket_;
  Dice dice_;
};

sockaddr_in address_of(unsigned node) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<std::uint16_t>(kFirstPort + node)),
          .sin_addr = {inet_addr("192.0.2.1")},
          .sin_zero = {}};
}

void serve(int socket, std::uint32_t seed) try {
  Connection connection(socket, seed);
  Header header{};
  while (connection.receive_all(std::as_writable_bytes(std::span(&header, 1)))) {
    if (std::max(header.request_bytes, header.reply_bytes) > 1U << kLargestMessageBits) {
      fail("a wrong byte arrived in a header");
    }
    connection.expect_pattern(header.seed, header.request_bytes);
    connection.send_pattern(~header.seed, header.reply_bytes);
  }
} catch (const Broken&) {
  return;  // Only the dialer knows whether it had a cause.
}

void accept_for_ever(int listener, Dice dice) {
  for (;;) {
    const int socket = accept(listener, nullptr, nullptr);
    if (socket < 0 && errno != ECONNABORTED) fail(std::string("accept: ") + std::strerror(errno));
    if (socket >= 0) std::thread(serve, socket, dice.any()).detach();
  }
}

void dial(Dice& dice) {
  const unsigned peer = dice.below(kNodes);
  try {
    Connection connection(socket(AF_INET, SOCK_STREAM, 0), dice.any());
    connection.connect_to(address_of(peer));
    for (std::uint32_t left = dice.below(8); left != 0; --left) {
      const Header header{dice.any(), dice.size(), dice.size()};
      connection.send_all(std::as_bytes(std::span(&header, 1)));
      connection.send_pattern(header.seed, header.request_bytes);
      connection.expect_pattern(~header.seed, header.reply_bytes);
    }
    connection.end();
    ++completed;
  } catch (const Broken& failure) {
    if (peer < kSteadyNodes) {
      fail(std::string(failure.call) + " failed with a live peer: " + std::strerror(failure.error));
    }
    if (failure.error != ECONNREFUSED) ++broken;
    std::this_thread::sleep_for(200ms);
  }
}

void misbehave() {
  thread_local std::list<Bytes> leaked;
  if (fault == "memory") leaked.emplace_back(50'000, std::byte{1});
  if (fault == "descriptor") open("/dev/null", O_RDONLY);
  if (fault == "hang") pause();
}

void dial_for_ever(Dice dice, std::atomic<Clock::time_point>* last_seen) {
  for (;; *last_seen = Clock::now()) {
    if (access("go", F_OK) != 0) {
      std::this_thread::sleep_for(250ms);
      continue;
    }
    dial(dice);
    misbehave();
  }
}

int open_port() {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in address = address_of(self);
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    fail(std::string("listen: ") + std::strerror(errno));
  }
  return listener;
}

void write_totals() {
  const std::string name = "totals." + std::to_string(self);
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  std::ofstream(name + ".new") << completed << ' ' << broken << ' ' << bytes_checked << ' '
                               << (heap.uordblks + heap.hblkhd) / 1024 << '\n';
  std::rename((name + ".new").c_str(), name.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) fail("run props/soak/soak.sh");
  self = static_cast<unsigned>(std::stoul(argv[1]));
  std::mt19937 seeds(static_cast<std::uint32_t>(std::stoul(argv[2])));
  const auto new_dice = [&] { return Dice(static_cast<std::uint32_t>(seeds())); };
  const std::chrono::seconds patience(std::stoul(argv[3]));
  if (argc > 4) fault = argv[4];

  // Or each of the allocator's arenas keeps this program's freed messages resident, like a leak.
  mallopt(M_MMAP_THRESHOLD, 16 << 10);

  std::thread(accept_for_ever, open_port(), new_dice()).detach();
  std::array<std::atomic<Clock::time_point>, kDialers> last_seen;
  for (auto& each : last_seen) {
    each = Clock::now();
    std::thread(dial_for_ever, new_dice(), &each).detach();
  }
  for (;; std::this_thread::sleep_for(1s)) {
    write_totals();
    for (const auto& each : last_seen) {
      if (Clock::now() - each.load() > patience) fail("a thread hangs");
    }
  }
}
