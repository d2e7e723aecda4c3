#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

namespace weir::stand_in {

// Gives each of `count` threads its number, and waits for them all.
inline void in_parallel(unsigned count, const std::function<void(unsigned)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned i = 0; i < count; ++i) threads.emplace_back(work, i);
}

// Lengths that take each way of sending in turn: inline, gathered, and through the ring.
inline std::size_t piece_length(std::size_t turn) {
  constexpr std::array<std::size_t, 8> kLengths{1, 64, 64, 64, 64, 700, 3, 9001};
  return kLengths[turn % kLengths.size()];
}

}  // namespace weir::stand_in
