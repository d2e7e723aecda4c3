// The tests of `weir bench`, by the method of librdmacm's rstream, on any backend. In each round
// the client sends a burst of messages and the server, once it has them all, sends as many back.
// Both check every byte. Failures are thrown.
#pragma once

#include <cstdint>
#include <optional>

#include "weir/stack.h"

namespace weir::bench {

enum class Kind : std::uint8_t {
  kLatency,    // `count` rounds of one message.
  kBandwidth,  // One round of `count` messages.
};

constexpr const char* name_of(Kind kind) {
  return kind == Kind::kLatency ? "latency" : "bandwidth";
}

struct Test {
  static constexpr std::uint32_t kMaxMessageBytes = 64 << 20;
  static constexpr std::uint32_t kMaxCount = 10'000'000;

  Kind kind = Kind::kLatency;
  std::uint32_t message_bytes = 0;
  std::uint32_t count = 0;
  bool blocking = false;  // Otherwise both ends spin on calls that do not wait.
};

// Of half a round trip.
struct Percentiles {
  Duration p50;
  Duration p90;
  Duration p99;
  Duration max;
};

struct Measurement {
  Test test;
  Duration elapsed{};
  std::optional<Percentiles> latency;  // Of a latency test.

  // Both ways together, as rstream counts them.
  [[nodiscard]] std::uint64_t messages() const { return std::uint64_t{test.count} * 2; }
  [[nodiscard]] std::uint64_t bytes() const { return messages() * test.message_bytes; }
};

// The count that rstream uses for messages of this size.
std::uint32_t rstream_count(std::uint32_t message_bytes);

// Runs one test against serve().
Measurement measure(Stack& stack, Socket& socket, const Test& test);

// Answers the client's tests until it ends the stream.
void serve(Socket& socket);

}  // namespace weir::bench
