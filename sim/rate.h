#pragma once

#include <cstdint>

#include "sim/trace.h"

namespace weir::sim {

// How fast a bus, a wire or a buffer moves bytes.
class Rate {
 public:
  explicit constexpr Rate(std::uint64_t megabits, std::uint32_t overhead_millipercent = 0)
      : femtoseconds_per_byte_(std::uint64_t{8'000'000'000} * kWhole /
                               (megabits * (kWhole - overhead_millipercent))) {}

  [[nodiscard]] constexpr Picoseconds time_for(std::uint64_t bytes) const {
    return bytes * femtoseconds_per_byte_ / 1000;
  }

 private:
  static constexpr std::uint64_t kWhole = 100'000;

  std::uint64_t femtoseconds_per_byte_;
};

}  // namespace weir::sim
