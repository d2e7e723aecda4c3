// One process of the soak: a plain POSIX program that serves one port and dials all the others.
//
// Usage: node NUMBER IP SEED PATIENCE_SECONDS [FAULT]
//
// It dials while the file `go` exists, and exits only to report a failure. Any node may hand a
// connection to a forked child. Node 2 keeps replacing its worker, as nginx does at a reload. Only
// node 3 is ever killed, so with the others nothing may go wrong.
#include <arpa/inet.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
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
#include <utility>
#include <vector>

#include "props/pattern/pattern.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Bytes = std::vector<std::byte>;

constexpr unsigned kNodes = 4;
constexpr unsigned kReloadedNode = 2;
constexpr unsigned kKilledNode = 3;
constexpr unsigned kDialers = 2;
constexpr unsigned kMostExchanges = 40;
constexpr unsigned kFirstPort = 7400;
constexpr unsigned kLargestMessageBits = 18;

unsigned self = 0;
std::string_view fault;  // A misdeed of this program's, to show that the soak notices it.

in_addr_t host = 0;

// What all nodes share, in a file. It outlives one that is killed.
struct Ledger {
  using Count = std::atomic<std::uint64_t>;

  Count completed;
  Count broken;
  Count bytes_checked;
  Count forks;
  Count reloads;
  Count tickets;

  // What send() has accepted, by connection and direction. A reader that sees a clean end must have
  // had no less, whatever became of the sender.
  std::array<std::array<Count, 2>, 4096> accepted;
};
Ledger* ledger = nullptr;

std::atomic<bool> is_retiring;
std::atomic<unsigned> threads_at_work;

[[noreturn]] void fail(const std::string& what) {
  std::fprintf(stderr, "node %u: %s\n", self, what.c_str());
  close(creat("failed", 0644));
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
    if (socket_ >= 0 && fault != "connection") close(socket_);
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

  // The dialer's first bytes name the connection's place in the ledger.
  void send_ticket() {
    const std::uint64_t ticket = ledger->tickets++ % ledger->accepted.size();
    for (auto& count : ledger->accepted[ticket]) count = 0;
    use_ticket(ticket, 0);
    send_all(std::as_bytes(std::span(&ticket, 1)));
  }

  void receive_ticket() {
    std::uint64_t ticket = 0;
    receive_all(std::as_writable_bytes(std::span(&ticket, 1)));
    if (ticket >= ledger->accepted.size()) fail("a wrong byte arrived in a ticket");
    use_ticket(ticket, 1);
  }

  // Returns 0 in a child that has no other descriptor of its parent's, as a server's would.
  [[nodiscard]] pid_t fork_child() const {
    const pid_t child = fork();
    if (child < 0) fail("fork failed");
    if (child == 0) {
      ++ledger->forks;
      close_range(3, static_cast<unsigned>(socket_) - 1, 0);
      closefrom(socket_ + 1);
    }
    return child;
  }

  void give_up() { close(std::exchange(socket_, -1)); }

  void send_all(std::span<const std::byte> rest) {
    while (!rest.empty()) {
      const ssize_t sent = send(socket_, rest.data(), piece_of(rest.size()), MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN) throw Broken{"send"};
      if (sent < 0) await(POLLOUT);
      if (sent <= 0) continue;
      rest = rest.subspan(static_cast<std::size_t>(sent));
      *accepted_here_ += static_cast<std::size_t>(sent) + (fault == "loss" ? 1 : 0);
    }
  }

  // A clean end is Broken with no error.
  void receive_all(std::span<std::byte> rest) {
    while (!rest.empty()) {
      const ssize_t received = recv(socket_, rest.data(), piece_of(rest.size()), 0);
      if (received == 0 && accepted_there_ != nullptr && received_ < *accepted_there_) {
        fail("a stream that lost bytes ended cleanly");
      }
      if (received == 0) throw Broken{"recv", 0};
      if (received < 0 && errno != EAGAIN) throw Broken{"recv"};
      if (received < 0) await(POLLIN);
      if (received < 0) continue;
      rest = rest.subspan(static_cast<std::size_t>(received));
      received_ += static_cast<std::size_t>(received);
    }
  }

  // The pause sets the pace, and makes it likely that a kill cuts a message.
  void send_pattern(std::uint32_t seed, std::uint32_t length) {
    Bytes bytes = weir::props::pattern(length, seed);
    if (fault == "byte") bytes[dice_.below(length)] ^= std::byte{1};
    const std::size_t cut = dice_.below(length);
    send_all(std::span(bytes).first(cut));
    std::this_thread::sleep_for(dice_.below(2) * dice_.below(500) * 1ms);
    if (dice_.below(200) == 0) std::this_thread::sleep_for(4s);  // An idle bypass closes.
    send_all(std::span(bytes).subspan(cut));
  }

  void expect_pattern(std::uint32_t seed, std::uint32_t length) {
    Bytes bytes(length);
    receive_all(bytes);
    if (weir::props::matching_bytes(seed, 0, bytes) != length) fail("a wrong byte arrived");
    ledger->bytes_checked += length;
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
      try {
        receive_all(extra);
        fail("a wrong byte arrived after the last");
      } catch (const Broken& ending) {
        if (ending.error != 0) throw;
      }
    }
  }

 private:
  void use_ticket(std::uint64_t ticket, std::size_t side) {
    accepted_here_ = &ledger->accepted[ticket][side];
    accepted_there_ = &ledger->accepted[ticket][1 - side];
  }

  std::size_t piece_of(std::size_t bytes) {
    return dice_.below(3) == 0 ? bytes : std::min<std::size_t>(bytes, dice_.size());
  }

  void await(short events) const {
    pollfd entry{socket_, events, 0};
    if (poll(&entry, 1, -1) != 1 && errno != EINTR) fail("poll failed");
  }

  int socket_;
  Dice dice_;
  std::uint64_t received_ = 0;
  Ledger::Count* accepted_here_ = nullptr;
  const Ledger::Count* accepted_there_ = nullptr;
};

sockaddr_in address_of(unsigned node) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<std::uint16_t>(kFirstPort + node)),
          .sin_addr = {host},
          .sin_zero = {}};
}

void await_child(pid_t child) {
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    fail("a child ended with status " + std::to_string(status));
  }
}

void answer(Connection& connection) {
  Header header{};
  connection.receive_all(std::as_writable_bytes(std::span(&header, 1)));
  if (std::max(header.request_bytes, header.reply_bytes) > 1U << kLargestMessageBits) {
    fail("a wrong byte arrived in a header");
  }
  connection.expect_pattern(header.seed, header.request_bytes);
  connection.send_pattern(~header.seed, header.reply_bytes);
}

// Now and then a child takes the connection over, or leaves it alone and runs another program.
void serve(int socket, Dice dice) {
  bool is_child = false;
  try {
    Connection connection(socket, dice.any());
    connection.receive_ticket();
    for (std::uint32_t odds = 8;; odds = 60) {
      if (!is_child && dice.below(odds) == 0) {
        const bool takes_over = dice.below(2) == 0;
        const pid_t child = connection.fork_child();
        is_child = child == 0;
        if (is_child && !takes_over) _exit(execl("/bin/true", "true", nullptr));
        if (!is_child && takes_over) connection.give_up();
        if (!is_child) await_child(child);
        if (!is_child && takes_over) return;
      }
      answer(connection);
    }
  } catch (const Broken&) {
    if (is_child) _exit(0);  // Only the dialer knows whether it had a cause.
  }
}

template <typename Work>
void start_thread(Work work) {
  ++threads_at_work;
  std::thread([work]() mutable {
    work();
    --threads_at_work;
  }).detach();
}

void accept_until_retired(int listener, Dice dice) {
  while (!is_retiring) {
    pollfd entry{listener, POLLIN, 0};
    if (poll(&entry, 1, 500) != 1) continue;
    const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    if (socket >= 0) {
      start_thread([socket, seed = dice.any()] { serve(socket, Dice(seed)); });
    } else if (errno != ECONNABORTED && errno != EAGAIN) {
      fail(std::string("accept: ") + std::strerror(errno));
    }
  }
}

void dial(Dice& dice) {
  const unsigned peer = dice.below(kNodes);
  try {
    Connection connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), dice.any());
    connection.connect_to(address_of(peer));
    connection.send_ticket();
    for (std::uint32_t left = dice.below(kMostExchanges); left != 0; --left) {
      const Header header{dice.any(), dice.size(), dice.size()};
      connection.send_all(std::as_bytes(std::span(&header, 1)));
      connection.send_pattern(header.seed, header.request_bytes);
      connection.expect_pattern(~header.seed, header.reply_bytes);
    }
    connection.end();
    ++ledger->completed;
  } catch (const Broken& failure) {
    if (peer != kKilledNode) {
      fail(std::string(failure.call) + " failed with a live peer: " +
           (failure.error == 0 ? "the stream ended" : std::strerror(failure.error)));
    }
    if (failure.error != ECONNREFUSED) ++ledger->broken;
    std::this_thread::sleep_for(200ms);
  }
}

void misbehave() {
  thread_local std::list<Bytes> leaked;
  if (fault == "memory") leaked.emplace_back(500'000, std::byte{1});
  if (fault == "descriptor") open("/dev/null", O_RDONLY);
  if (fault == "hang") pause();
}

void dial_until_retired(Dice dice, std::atomic<Clock::time_point>* last_seen) {
  for (; !is_retiring; *last_seen = Clock::now()) {
    if (access("go", F_OK) != 0) {
      std::this_thread::sleep_for(250ms);
      continue;
    }
    dial(dice);
    misbehave();
  }
  *last_seen = Clock::time_point::max();
}

int open_port() {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const int on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in address = address_of(self);
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    fail(std::string("listen: ") + std::strerror(errno));
  }
  return listener;
}

void open_ledger() {
  const int file = open("ledger", O_RDWR | O_CREAT, 0600);
  void* memory = mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED || ftruncate(file, sizeof(Ledger)) != 0) fail("cannot map the ledger");
  close(file);
  ledger = static_cast<Ledger*>(memory);
}

void write_totals() {
  const std::string name = "totals." + std::to_string(self);
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  std::ofstream(name + ".new") << ledger->completed << ' ' << ledger->broken << ' '
                               << ledger->bytes_checked << ' ' << ledger->forks << ' '
                               << ledger->reloads << ' ' << (heap.uordblks + heap.hblkhd) / 1024
                               << '\n';
  std::rename((name + ".new").c_str(), name.c_str());
}

// Until it has been retired, and its connections have ended.
int work(int listener, Dice dice, std::chrono::seconds patience) {
  start_thread([listener, seed = dice.any()] { accept_until_retired(listener, Dice(seed)); });
  std::array<std::atomic<Clock::time_point>, kDialers> last_seen;
  for (auto& each : last_seen) {
    each = Clock::now();
    start_thread([&each, seed = dice.any()] { dial_until_retired(Dice(seed), &each); });
  }
  for (; threads_at_work != 0; std::this_thread::sleep_for(1s)) {
    if (self < kReloadedNode) write_totals();
    for (const auto& each : last_seen) {
      if (each.load() < Clock::now() - patience) fail("a thread hangs");
    }
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) fail("run props/soak/soak.sh");
  self = static_cast<unsigned>(std::stoul(argv[1]));
  host = inet_addr(argv[2]);
  std::mt19937 seeds(static_cast<std::uint32_t>(std::stoul(argv[3])));
  const std::chrono::seconds patience(std::stoul(argv[4]));
  if (argc > 5) fault = argv[5];

  // Or each of the allocator's arenas keeps this program's freed messages resident, like a leak.
  mallopt(M_MMAP_THRESHOLD, 16 << 10);

  open_ledger();
  const int listener = open_port();
  std::signal(SIGHUP, [](int) { is_retiring = true; });
  for (pid_t old = 0;; std::this_thread::sleep_for(3s)) {
    const Dice dice(static_cast<std::uint32_t>(seeds()));
    const pid_t worker = self == kReloadedNode ? fork() : 0;
    if (worker < 0) fail("fork failed");
    if (worker == 0) return work(listener, dice, patience);
    if (old != 0) {
      kill(old, SIGHUP);
      await_child(old);
      ++ledger->reloads;
    }
    old = worker;
  }
}
