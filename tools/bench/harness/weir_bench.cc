#include "tools/bench/harness/weir_bench.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "props/pattern/pattern.h"
#include "tools/bench/harness/times.h"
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

class StackClock final : public Clock {
 public:
  explicit StackClock(Stack& stack) : stack_(stack) {}

  Duration now() override { return stack_.now(); }
  void sleep_for(Duration duration) override { stack_.sleep_for(duration); }

 private:
  Stack& stack_;
};

// One end's part in a test. A burst may be far larger than memory, so it is one message at a time.
class Party {
 public:
  explicit Party(const Test& test)
      : rounds_(test.kind == Kind::kLatency ? test.count : 1),
        burst_(test.count / rounds_),
        pattern_(test.message_bytes, kPatternShape),
        message_(test.message_bytes) {}

  [[nodiscard]] std::uint32_t rounds() const { return rounds_; }

  void send_burst(WeirEnd<Socket&>& end) {
    for (std::uint32_t i = 0; i < burst_; ++i) send_all(end, message(sent_++));
  }

  void receive_burst(WeirEnd<Socket&>& end) {
    for (std::uint32_t i = 0; i < burst_; ++i) {
      receive_all(end, message_);
      if (std::memcmp(message(received_++).data(), message_.data(), message_.size()) != 0) {
        throw std::runtime_error(
            "a message arrived with wrong bytes; check the adapter and the link, or report a bug");
      }
    }
  }

 private:
  [[nodiscard]] ConstBytes message(std::uint64_t number) const {
    return pattern_.at(number * message_.size(), message_.size());
  }

  std::uint32_t rounds_;
  std::uint32_t burst_;
  props::Pattern pattern_;
  std::vector<std::byte> message_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
};

}  // namespace

std::uint32_t rstream_count(std::uint32_t message_bytes) {
  if (message_bytes >= 1 << 20) return 100;
  if (message_bytes >= 1 << 16) return 1'000;
  if (message_bytes >= 1 << 10) return 10'000;
  return 100'000;
}

Measurement measure(Stack& stack, Socket& socket, const Test& test) {
  Party party(test);
  announce(socket, test);
  if (await_announcement(socket) != encode(test)) throw std::runtime_error(kStranger);

  WeirEnd<Socket&> end(socket, test.blocking);
  StackClock clock(stack);
  const Times times = time_each(party.rounds(), clock, [&] {
    party.send_burst(end);
    party.receive_burst(end);
  });
  Measurement measurement{.test = test, .elapsed = times.total(), .latency = std::nullopt};
  const auto half = [&](std::size_t percent) { return times.percentile(percent) / 2; };
  if (test.kind == Kind::kLatency) measurement.latency = {half(50), half(90), half(99), half(100)};
  return measurement;
}

void serve(Socket& socket) {
  while (const std::optional<Announcement> words = await_announcement(socket)) {
    const Test test = decode(*words);
    Party party(test);
    announce(socket, test);
    WeirEnd<Socket&> end(socket, test.blocking);
    for (std::uint32_t round = 0; round < party.rounds(); ++round) {
      party.receive_burst(end);
      party.send_burst(end);
    }
  }
}

}  // namespace weir::bench
