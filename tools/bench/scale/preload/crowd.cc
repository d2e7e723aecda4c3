// Usage: crowd HOST CONNECTIONS [ROUNDS]
//
// Opens that many connections between two processes, passes a message each way on each, and prints
// what they cost as JSON. With ROUNDS it goes on to compare the latency of one of them, through
// epoll, with that of a lone connection between two other processes, and to measure idling.
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "backends/linux/child.h"
#include "tools/bench/harness/posix.h"
#include "tools/bench/harness/rounds.h"

namespace weir::bench {
namespace {

namespace fs = std::filesystem;

constexpr int kTripsPerRound = 50;
constexpr std::chrono::seconds kIdleTime{3};

using Message = std::array<char, 64>;

void send_message(int fd, const Message& message) {
  if (MUST(send(fd, message.data(), message.size(), 0)) != sizeof message) errx(1, "a short send");
}

Message receive_message(int fd) {
  Message message{};
  if (MUST(recv(fd, message.data(), message.size(), MSG_WAITALL)) != sizeof message) {
    errx(1, "a connection ended");
  }
  return message;
}

int next_readable(int set) {
  std::array<epoll_event, 16> events{};
  if (MUST(epoll_wait(set, events.data(), events.size(), -1)) != 1) errx(1, "a false event");
  return events[0].data.fd;
}

// With no epoll set, it waits in recv().
void round_trip(int fd, int set, int number) {
  Message message{};
  fmt::format_to(message.data(), "{}", number);
  send_message(fd, message);
  if (receive_message(set < 0 ? fd : next_readable(set)) != message) errx(1, "a wrong echo");
}

int set_of(const std::vector<int>& sockets) {
  const int set = MUST(epoll_create1(0));
  for (const int fd : sockets) watch(set, fd);
  return set;
}

// One end of a line between the measuring process and one that is measured.
struct Line {
  template <typename Value>
  void tell(const Value& value) const {
    MUST(write(out, &value, sizeof value));
  }

  template <typename Value>
  [[nodiscard]] Value hear() const {
    Value value{};
    if (read(in, &value, sizeof value) != sizeof value) errx(1, "another process has failed");
    return value;
  }

  int in;
  int out;
};

// Each end opens as many connections as it is told, until that is none.

void serve(const Line& line, const char* host) {
  sockaddr_in address = address_of(host);
  const int listener = listen_at(address);
  line.tell(address);
  std::vector<int> sockets;
  while (const int count = line.hear<int>()) {
    for (int i = 0; i < count; ++i) {
      sockets.push_back(accept_from(listener));
      send_message(sockets.back(), receive_message(sockets.back()));
    }
  }
  const int set = set_of(sockets);
  for (watch(set, listener);;) {
    const int fd = next_readable(set);
    send_message(fd, receive_message(fd));
  }
}

void call(const Line& line, const sockaddr_in& address) {
  Clock clock;
  std::vector<int> sockets;
  while (const int count = line.hear<int>()) {
    line.tell(time_of(clock, [&] {
      for (int i = 0; i < count; ++i) round_trip(sockets.emplace_back(connect_to(address)), -1, i);
    }));
  }
  const int set = set_of(sockets);
  for (;;) {
    int number = 0;
    const auto trip = [&] { round_trip(sockets[0], set, ++number); };
    line.tell(time_each(line.hear<std::size_t>(), clock, trip).percentile(50));
  }
}

struct Footprint {
  double resident_kib = 0;
  double registered_kib = 0;
  double descriptors = 0;
};

// A process that is measured.
class Subject {
 public:
  template <typename Body>
  explicit Subject(Body body) {
    std::array<int, 2> down{};
    std::array<int, 2> up{};
    MUST(pipe(down.data()));
    MUST(pipe(up.data()));
    pid_ = child_.emplace([&] { body(Line{down[0], up[1]}); }, os::Streams{}).pid();
    close(down[0]);
    close(up[1]);
    line = {up[0], down[1]};
  }

  void stop() { child_.reset(); }

  [[nodiscard]] Footprint footprint() const {
    const auto descriptors = std::distance(fs::directory_iterator(folder() / "fd"), {});
    // VmRSS would lag by hundreds of KiB.
    return {figure_in("smaps_rollup", "Rss:"), figure_in("status", "VmPin:"),
            static_cast<double>(descriptors)};
  }

  // Of all its threads.
  [[nodiscard]] double cpu_seconds() const {
    clockid_t clock{};
    timespec time{};
    clock_getcpuclockid(pid_, &clock);
    MUST(clock_gettime(clock, &time));
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  }

  Line line{};

 private:
  [[nodiscard]] fs::path folder() const { return fmt::format("/proc/{}", pid_); }

  [[nodiscard]] double figure_in(const char* name, std::string_view label) const {
    std::ifstream file(folder() / name);
    double figure = 0;
    for (std::string word; file >> word;) {
      if (word == label) file >> figure;
    }
    return figure;
  }

  std::optional<os::Child> child_;
  pid_t pid_;
};

struct Pair {
  explicit Pair(const char* host)
      : server([&](const Line& line) { serve(line, host); }),
        client([address = server.line.hear<sockaddr_in>()](const Line& line) {
          call(line, address);
        }) {
    open(1);  // What only the first connection costs is left out.
  }

  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  ~Pair() { server.stop(); }  // First, as it would complain of its client's end.

  // Returns how long it took. After none, both ends turn to epoll.
  Duration open(int count) const {
    server.line.tell(count);
    client.line.tell(count);
    return count != 0 ? client.line.hear<Duration>() : Duration{};
  }

  [[nodiscard]] Figures latency() const {
    client.line.tell(std::size_t{kTripsPerRound});
    return {{"us", static_cast<double>(client.line.hear<Duration>().count()) / 1e3}};
  }

  Subject server;
  Subject client;
};

// Each figure is that of the end where it is larger.
void print_costs(const Pair& pair, int count) {
  const std::array before{pair.server.footprint(), pair.client.footprint()};
  fmt::print(R"("steps": [)");
  std::chrono::duration<double, std::milli> set_up{};
  int opened = 0;
  for (const int total : {count / 4, count / 2, count}) {
    set_up += pair.open(total - opened);
    const std::array after{pair.server.footprint(), pair.client.footprint()};
    const auto each = [&](double Footprint::*part) {
      return std::max(after[0].*part - before[0].*part, after[1].*part - before[1].*part) / total;
    };
    fmt::print(R"({}{{"connections": {}, "set_up_ms": {:.2f}, "registered_kib": {:.1f}, )"
               R"("resident_kib": {:.1f}, "descriptors": {:.2f}}})",
               opened != 0 ? ", " : "", total, set_up.count() / total,
               each(&Footprint::registered_kib), each(&Footprint::resident_kib),
               each(&Footprint::descriptors));
    opened = total;
  }
  fmt::print("]");
}

void print_latencies(const Pair& crowded, const Pair& lone, int count) {
  Rounds rounds;
  rounds.take(count, {{"among", [&] { return crowded.latency(); }},
                      {"alone", [&] { return lone.latency(); }}});
  rounds.derive("ratio", "us", "alone", std::divides());
  fmt::print(R"(, "round_trip_us": {{"among_them": {:.0f}, "alone": {:.0f}, "ratio": {:.2f}}})",
             rounds.median("among", "us"), rounds.median("alone", "us"),
             rounds.median("among", "ratio"));
}

void print_idling(const Pair& pair) {
  const auto used = [&] { return pair.server.cpu_seconds() + pair.client.cpu_seconds(); };
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const double before = used();
  std::this_thread::sleep_for(kIdleTime);
  fmt::print(R"(, "idle_percent_of_a_core": {:.4f})", (used() - before) / kIdleTime.count() * 100);
}

// Negative unless the text is a number.
int count_in(std::string_view text) {
  int count = -1;
  return std::from_chars(text.begin(), text.end(), count).ptr == text.end() ? count : -1;
}

}  // namespace
}  // namespace weir::bench

int main(int count, char** arguments) {
  using namespace weir::bench;
  const int connections = count > 2 ? count_in(arguments[2]) : 0;
  const int rounds = count > 3 ? count_in(arguments[3]) : 0;
  if (connections < 4 || rounds < 0 || count > 4)
    errx(2, "give HOST, CONNECTIONS from 4 up, and perhaps ROUNDS");

  const Pair crowded(arguments[1]);
  fmt::print("{{");
  print_costs(crowded, connections);
  if (rounds != 0) {
    const Pair lone(arguments[1]);
    crowded.open(0);
    lone.open(0);
    print_latencies(crowded, lone, rounds);
    print_idling(crowded);
  }
  fmt::print("}}\n");
}
