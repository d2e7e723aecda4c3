#include "tools/bench/benchmark.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "props/pattern/pattern.h"

namespace weir::bench {
namespace {

// The client announces each test in big-endian words, and the server echoes them when it is ready.
using Announcement = std::array<std::uint32_t, 5>;
constexpr std::uint32_t kMagicAndVersion = 0x57424e01;  // "WBN", 1

// Something else may hold the port, and never answer.
constexpr std::chrono::seconds kAnswerTimeout{30};

constexpr const char* kStranger =
    "the peer does not speak this benchmark's protocol; run the same version of 'weir bench' at "
    "both ends";

Announcement encode(const Test& test) {
  return {htonl(kMagicAndVersion), htonl(static_cast<std::uint32_t>(test.kind)),
          htonl(test.message_bytes), htonl(test.count), htonl(test.blocking ? 1 : 0)};
}

Test decode(const Announcement& words) {
  const Test test{.kind = words[1] == 0 ? Kind::kLatency : Kind::kBandwidth,
                  .message_bytes = std::clamp(ntohl(words[2]), 1U, Test::kMaxMessageBytes),
                  .count = std::clamp(ntohl(words[3]), 1U, Test::kMaxCount),
                  .blocking = words[4] != 0};
  if (encode(test) != words) throw std::runtime_error(kStranger);
  return test;
}

void announce(Socket& socket, const Test& test) {
  const Announcement words = encode(test);
  socket.send(std::as_bytes(std::span(words))).value();
}

// Nothing at the end of the stream.
std::optional<Announcement> await_announcement(Socket& socket) {
  Announcement words{};
  socket.set_receive_timeout(kAnswerTimeout);
  const Result<std::size_t> count =
      socket.receive(std::as_writable_bytes(std::span(words)), {.wait_all = true});
  socket.set_receive_timeout(kForever);
  if (!count && count.error().code() == std::errc::operation_would_block) {
    throw std::runtime_error(kStranger);
  }
  if (count.value() == 0) return std::nullopt;
  if (*count < sizeof words) throw std::runtime_error(kStranger);
  return words;
}

// One end's part in a test.
class Exchange {
 public:
  Exchange(Socket& socket, const Test& test)
      : socket_(socket),
        flags_{.dont_wait = !test.blocking},
        rounds_(test.kind == Kind::kLatency ? test.count : 1),
        burst_(test.count / rounds_),
        pattern_(test.message_bytes, {65'521, 0}),
        message_(test.message_bytes) {}

  [[nodiscard]] std::uint32_t rounds() const { return rounds_; }

  void send_burst() {
    for (std::uint32_t i = 0; i < burst_; ++i) {
      for (ConstBytes rest = next(sent_); !rest.empty();) {
        rest = rest.subspan(moved(socket_.send(rest, flags_)));
      }
    }
  }

  void receive_burst() {
    for (std::uint32_t i = 0; i < burst_; ++i) {
      for (Bytes rest = message_; !rest.empty();) {
        rest = rest.subspan(moved(socket_.receive(rest, flags_)));
      }
      if (std::memcmp(next(received_).data(), message_.data(), message_.size()) != 0) {
        throw std::runtime_error(
            "a message arrived with wrong bytes; check the adapter and the link, or report a bug");
      }
    }
  }

 private:
  ConstBytes next(std::uint64_t& count) {
    return pattern_.at(count++ * message_.size(), message_.size());
  }

  static std::size_t moved(const Result<std::size_t>& result) {
    if (!result && result.error().code() == std::errc::operation_would_block) return 0;
    if (result.value() == 0) {
      throw std::runtime_error("the peer left in the middle of a test; see what it printed");
    }
    return *result;
  }

  Socket& socket_;
  Flags flags_;
  std::uint32_t rounds_;
  std::uint32_t burst_;
  props::Pattern pattern_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::vector<std::byte> message_;
};

Percentiles one_way_percentiles(std::vector<Duration>& round_trips) {
  std::ranges::sort(round_trips);
  const auto at = [&](std::size_t percent) {
    return round_trips[(round_trips.size() * percent + 99) / 100 - 1] / 2;  // By nearest rank.
  };
  return {.p50 = at(50), .p90 = at(90), .p99 = at(99), .max = at(100)};
}

}  // namespace

std::uint32_t rstream_count(std::uint32_t message_bytes) {
  if (message_bytes >= 1 << 20) return 100;
  if (message_bytes >= 1 << 16) return 1'000;
  if (message_bytes >= 1 << 10) return 10'000;
  return 100'000;
}

Measurement measure(Stack& stack, Socket& socket, const Test& test) {
  Exchange exchange(socket, test);
  std::vector<Duration> round_trips(exchange.rounds());
  announce(socket, test);
  if (await_announcement(socket) != encode(test)) throw std::runtime_error(kStranger);

  const Duration start = stack.now();
  Duration previous = start;
  for (Duration& round_trip : round_trips) {
    exchange.send_burst();
    exchange.receive_burst();
    const Duration now = stack.now();
    round_trip = now - previous;
    previous = now;
  }

  Measurement measurement{.test = test, .elapsed = previous - start, .latency = std::nullopt};
  if (test.kind == Kind::kLatency) measurement.latency = one_way_percentiles(round_trips);
  return measurement;
}

void serve(Socket& socket) {
  while (const std::optional<Announcement> words = await_announcement(socket)) {
    const Test test = decode(*words);
    Exchange exchange(socket, test);
    announce(socket, test);
    for (std::uint32_t round = 0; round < exchange.rounds(); ++round) {
      exchange.receive_burst();
      exchange.send_burst();
    }
  }
}

}  // namespace weir::bench
