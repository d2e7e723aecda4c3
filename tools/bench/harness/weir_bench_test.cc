#include "tools/bench/harness/weir_bench.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <random>
#include <stdexcept>

#include "tools/cli/simulated_pair.h"

namespace weir::bench {
namespace {

using namespace std::chrono_literals;
using cli::Role;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Test kPingPong{.kind = Kind::kLatency, .message_bytes = 64, .count = 100};

void connect(const Role& client, const Role& server) { cli::run_pair({}, client, server); }

// Both directions carry the same bytes, so an echo is a valid server for a latency test. It lets
// `tamper` at each piece: 0 is the announcement, and the messages follow.
Measurement measure_against_echo(const std::function<void(Stack&, int, Bytes)>& tamper) {
  Measurement measurement;
  connect([&](Stack& stack, Socket& socket) { measurement = measure(stack, socket, kPingPong); },
          [&](Stack& stack, Socket& socket) {
            std::array<std::byte, 64> buffer{};
            int round = 0;
            while (const std::size_t count = socket.receive(buffer).value()) {
              tamper(stack, round++, {buffer.data(), count});
              socket.send({buffer.data(), count}).value();
            }
          });
  return measurement;
}

TEST(Benchmark, MovesWhatItCounts) {
  const bench::Test burst{.kind = Kind::kBandwidth, .message_bytes = 100'003, .count = 7};
  connect(
      [&](Stack& stack, Socket& socket) {
        const Measurement measurement = measure(stack, socket, burst);
        const Statistics statistics = socket.statistics();
        constexpr std::uint64_t kAnnouncements = 40;
        EXPECT_EQ(statistics.bytes_sent + statistics.bytes_received - kAnnouncements,
                  measurement.bytes());
        EXPECT_EQ(measurement.messages(), 14U);
        EXPECT_FALSE(measurement.latency);
      },
      [](Stack&, Socket& socket) { serve(socket); });
}

TEST(Benchmark, PercentilesShowTheSlowRoundsAtHalfTheirLength) {
  const Measurement measurement = measure_against_echo([](Stack& stack, int piece, Bytes) {
    if (piece == 10) stack.sleep_for(200us);
    if (piece == 20) stack.sleep_for(400us);
  });
  ASSERT_TRUE(measurement.latency);
  EXPECT_LT(measurement.latency->p90, 20us);
  EXPECT_EQ(std::chrono::floor<std::chrono::microseconds>(measurement.latency->p99) / 20us, 5);
  EXPECT_EQ(std::chrono::floor<std::chrono::microseconds>(measurement.latency->max) / 20us, 10);
}

TEST(Benchmark, NoticesOneWrongBit) {
  const auto flip = [](Stack&, int piece, Bytes bytes) {
    if (piece == 100) bytes.back() ^= std::byte{1};
  };
  EXPECT_THAT([&] { measure_against_echo(flip); },
              ThrowsMessage<std::runtime_error>(HasSubstr("wrong bytes")));
}

// The `weir bench` at the other end may be of another release.
TEST(Benchmark, SendsTheBytesOfItsProtocol) {
  const bench::Test one{.kind = Kind::kLatency, .message_bytes = 70'000, .count = 1};
  std::vector<std::byte> got(one.message_bytes);
  connect([&](Stack& stack, Socket& socket) { measure(stack, socket, one); },
          [&](Stack&, Socket& socket) {
            for (const Bytes piece : {Bytes(got).first(20), Bytes(got)}) {
              socket.receive(piece, {.wait_all = true}).value();
              socket.send(piece).value();
            }
          });
  std::minstd_rand random;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (i == 65'521) random.seed();
    ASSERT_EQ(got[i], static_cast<std::byte>(random() >> 8)) << i;
  }
}

TEST(Benchmark, RefusesAStranger) {
  const Role talkative = [](Stack& stack, Socket& socket) {
    socket.send(std::as_bytes(std::span("GET / HTTP/1.1\r\nHost: weir\r\n"))).value();
    stack.sleep_for(1min);
  };
  const Role silent = [](Stack& stack, Socket&) { stack.sleep_for(1min); };
  const Role client = [](Stack& stack, Socket& socket) { measure(stack, socket, kPingPong); };
  const Role server = [](Stack&, Socket& socket) { serve(socket); };
  const auto refuses = ThrowsMessage<std::runtime_error>(HasSubstr("does not speak"));
  EXPECT_THAT([&] { connect(talkative, server); }, refuses);
  EXPECT_THAT([&] { connect(client, talkative); }, refuses);
  EXPECT_THAT([&] { connect(client, silent); }, refuses);
}

}  // namespace
}  // namespace weir::bench
