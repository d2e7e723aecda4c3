#include "tools/bench/harness/weir_bench.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "tools/bench/harness/two_ends.h"
#include "tools/bench/harness/weir_end.h"

namespace weir::bench {
namespace {

// The client announces each test in big-endian words, and the server echoes them when it is ready.
using Announcement = std::array<std::uint32_t, 5>;
constexpr std::uint32_t kMagicAndVersion = 0x57424e01;  // "WBN", 1

// Both ends compare every byte, so this is part of the protocol.
constexpr props::Pattern::Shape kPatternShape{.period = 65'521, .least_byte = 0};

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

std::uint32_t rounds_of(const Test& test) { return test.kind == Kind::kLatency ? test.count : 1; }

}  // namespace

std::uint32_t rstream_count(std::uint32_t message_bytes) {
  if (message_bytes >= 1 << 20) return 100;
  if (message_bytes >= 1 << 16) return 1'000;
  if (message_bytes >= 1 << 10) return 10'000;
  return 100'000;
}

Measurement measure(Stack& stack, Socket& socket, const Test& test) {
  Party party({test.message_bytes, kPatternShape});
  announce(socket, test);
  if (await_announcement(socket) != encode(test)) throw std::runtime_error(kStranger);

  WeirEnd<Socket&> end(socket, test.blocking);
  StackClock clock(stack);
  const std::uint32_t burst = test.count / rounds_of(test);
  const Times times = time_each(rounds_of(test), clock, [&] {
    for (std::uint32_t i = 0; i < burst; ++i) party.send_burst(end);
    for (std::uint32_t i = 0; i < burst; ++i) party.receive_burst(end);
  });
  Measurement measurement{.test = test, .elapsed = times.total(), .latency = std::nullopt};
  const auto half = [&](std::size_t percent) { return times.percentile(percent) / 2; };
  if (test.kind == Kind::kLatency) measurement.latency = {half(50), half(90), half(99), half(100)};
  return measurement;
}

void serve(Socket& socket) {
  while (const std::optional<Announcement> words = await_announcement(socket)) {
    const Test test = decode(*words);
    Party party({test.message_bytes, kPatternShape});
    announce(socket, test);
    WeirEnd<Socket&> end(socket, test.blocking);
    const std::uint32_t burst = test.count / rounds_of(test);
    for (std::uint32_t round = 0; round < rounds_of(test); ++round) {
      for (std::uint32_t i = 0; i < burst; ++i) party.receive_burst(end);
      for (std::uint32_t i = 0; i < burst; ++i) party.send_burst(end);
    }
  }
}

}  // namespace weir::bench
