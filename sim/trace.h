// Where simulated time goes. Every stage reports its spans to Observer::span, if that is set.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weir::sim {

// The model's unit of time. 64 bits of them last for 213 days.
using Picoseconds = std::uint64_t;

// Hosts are numbered from 0, in the order in which they were added.
using HostId = std::uint32_t;

// Names one send-queue request throughout a run: at both hosts, in its answers and completions.
using RequestTag = std::uint64_t;

inline constexpr RequestTag kNoRequest = 0;

// `number` counts the requests posted to that queue pair before this one.
constexpr RequestTag tag_of(HostId host, std::uint32_t qpn, std::uint64_t number) {
  return RequestTag{host} << 52 | RequestTag{qpn & 0xf'ffff} << 32 | (number & 0xffff'ffff);
}

// The parts of one host. The wire is the one that leaves it.
enum class Track : std::uint8_t {
  kCpu,
  kPcieToAdapter,
  kPcieToHost,
  kSendEngine,
  kReceiveEngine,
  kWire,
};

constexpr const char* name_of(Track track) {
  constexpr std::array kNames{"CPU",         "PCIe to adapter", "PCIe to host",
                              "send engine", "receive engine",  "wire"};
  return kNames[static_cast<std::size_t>(track)];
}

// Spans are reported when the model decides them, which is not in order of time. On an idle system,
// those on a message's way lie end to end from its post to its poll, so they add up to its latency.
// Beside them run its ACK, its payload's write if a CQE follows, and its other packets. A gap
// between two spans is a wait in a queue, or the adversary's delay. What a batch shares, its
// doorbell and its fetch, bears the tag of its last request.
struct Span {
  enum class Kind : std::uint8_t {
    kBusy,      // The part does nothing else meanwhile. For a CPU, that holds for each task.
    kInFlight,  // A pipeline's depth or a signal's flight, which overlaps others on its track.
  };

  HostId host;
  Track track;
  Kind kind;
  const char* stage;  // A literal.
  Picoseconds start;
  Picoseconds end;
  RequestTag request = kNoRequest;
  std::uint32_t bytes = 0;

  std::string_view task_name{};  // On a CPU. It is valid only during the report.
};

// What a counter holds from `time` on, as in "qp 2 has 5 send queue requests". Names are literals.
struct Level {
  HostId host;
  const char* owner;
  std::uint64_t number;
  const char* name;
  Picoseconds time;
  std::uint64_t value;
};

}  // namespace weir::sim
