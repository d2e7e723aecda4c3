#pragma once

#include <array>
#include <cstdint>

#include "sim/mlx5.h"
#include "sim/trace.h"

namespace weir::sim {

// The transports: RC, UC and UD.
enum class Service : std::uint8_t { kReliable, kUnreliable, kDatagram };

// LID 0 is reserved.
constexpr std::uint16_t lid_of(HostId host) { return static_cast<std::uint16_t>(host + 1); }

// A send WQE as the adapter understood it.
struct Wqe {
  struct Entry {
    std::uint32_t length;
    std::uint32_t key;
    std::uint64_t address;
  };

  mlx5::Opcode opcode;
  mlx5::Syndrome syndrome;  // Unless kNone, it fails with this when its turn comes.
  bool signalled;
  bool fenced;
  std::uint16_t index;
  std::uint16_t blocks;
  std::uint32_t bytes;  // Of the WQE itself.
  std::uint32_t immediate;
  std::uint64_t remote_address;
  std::uint32_t remote_key;      // Or a datagram's queue key.
  std::uint32_t length;          // Of the payload.
  std::uint32_t inline_offset;   // From the WQE's start, or 0 if the payload is not inline.
  std::array<Entry, 2> entries;  // Those that are not used are empty. A fetch has at most one.
  std::uint64_t swap_add;
  std::uint64_t compare;
  HostId destination;  // Of a datagram.
  std::uint32_t destination_qpn;
  std::uint64_t checksum;

  [[nodiscard]] bool is_atomic() const {
    return opcode == mlx5::Opcode::kCompareSwap || opcode == mlx5::Opcode::kFetchAdd;
  }
  [[nodiscard]] bool is_fetch() const { return opcode == mlx5::Opcode::kRead || is_atomic(); }
};

// Decodes the WQE that starts at `offset`.
Wqe decode_wqe(const mlx5::Ring& ring, std::uint32_t offset, Service service);

std::uint64_t checksum(const mlx5::Ring& ring, std::uint32_t offset, std::uint32_t bytes);

}  // namespace weir::sim
