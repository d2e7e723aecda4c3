#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weir::stand_in {

// Bytes in which any loss, repeat or swap shows.
inline std::vector<std::byte> pattern(std::size_t length, std::uint64_t seed = 0) {
  std::vector<std::byte> bytes(length);
  for (std::byte& byte : bytes) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    byte = static_cast<std::byte>(seed >> 56);
  }
  return bytes;
}

}  // namespace weir::stand_in
