#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tools/bench/comparison/workloads/end.h"

namespace weir::comparison {

// To compare all of a large message costs as much as one of the copies that are being measured. So
// a timed pass checks only its ends, and an untimed pass before it checks every byte.
enum class Check : std::uint8_t { kEveryByte, kEndsOfLarge };

// The bursts of one direction, as both ends know them. Each is a window on one table, a little
// further on than the last, so it costs nothing to make. The window returns after a prime number of
// steps, so bytes left over from a ring's last lap do not pass for new ones.
class Pattern {
 public:
  Pattern(std::size_t message_bytes, std::size_t messages);

  ConstBytes next();

  // Throws unless this is the next burst.
  void verify(ConstBytes burst, Check check);

 private:
  std::size_t message_bytes_;
  std::size_t burst_bytes_;
  std::vector<std::byte> table_;
  std::size_t step_ = 0;
};

}  // namespace weir::comparison
