#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <random>

namespace weir::props {

// Draws that are the same with every standard library, as those of its distributions are not.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }

  // Both bounds are included.
  std::uint32_t between(std::uint32_t low, std::uint32_t high) {
    return low + static_cast<std::uint32_t>(bits() % (std::uint64_t{high} - low + 1));
  }

  // Each power of two is about as likely as the next.
  std::uint32_t scale(std::uint32_t low, std::uint32_t high) {
    const std::uint32_t floor = (1U << between(std::bit_width(low), std::bit_width(high))) / 2;
    return between(std::max(low, floor), std::clamp(2 * floor, low + 1, high + 1) - 1);
  }

  bool one_in(std::uint32_t n) { return bits() % n == 0; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[bits() % choices.size()];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace weir::props
