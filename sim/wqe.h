#pragma once

#include <cstdint>

#include "sim/mlx5.h"

namespace weir::sim {

// A send WQE as the adapter understood it.
struct Wqe {
  mlx5::Opcode opcode;
  mlx5::Syndrome syndrome;  // Unless kNone, it fails with this when its turn comes.
  bool signalled;
  std::uint16_t index;
  std::uint16_t blocks;
  std::uint32_t bytes;  // Of the WQE itself.
  std::uint32_t immediate;
  std::uint64_t remote_address;
  std::uint32_t remote_key;
  std::uint32_t length;         // Of the payload.
  std::uint32_t inline_offset;  // From the WQE's start, or 0 if the payload is not inline.
  std::uint32_t local_key;
  std::uint64_t local_address;
  std::uint64_t checksum;
};

// Decodes the WQE that starts at `offset`. It takes at most one scatter entry.
Wqe decode_wqe(const mlx5::Ring& ring, std::uint32_t offset);

std::uint64_t checksum(const mlx5::Ring& ring, std::uint32_t offset, std::uint32_t bytes);

}  // namespace weir::sim
