#pragma once

#include <cstdint>
#include <string>

#include "weir/address.h"

namespace weir::status {

enum class State : std::uint8_t { kListening, kConnecting, kConnected };

enum class Path : std::uint8_t {
  kRdma,
  kTcp,
  kRdmaAndTcp,  // A listener that takes both.
  kSharedMemory,
  kRdmaAndSharedMemory,  // Likewise.
};

// What `weir stat` says of a socket, apart from its figures.
struct Description {
  static constexpr std::size_t kMaxReasonBytes = 111;

  int descriptor = -1;  // A socket of the C++ API has none.
  State state = State::kConnected;
  Path path = Path::kRdma;
  Address local{};
  Address peer{};
  std::string reason{};  // Why a busy one is on TCP, in a few words. More than fits is cut.

  // Of a TCP connection that has or has had a bypass: what carries that, and what the gauges count.
  Path bypass = Path::kTcp;
};

}  // namespace weir::status
