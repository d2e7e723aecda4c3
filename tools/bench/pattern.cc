#include "tools/bench/pattern.h"

#include <cstring>
#include <random>

namespace weir::bench {

Pattern::Pattern(std::size_t max_piece_bytes) : table_(kPeriod + max_piece_bytes) {
  std::minstd_rand random;  // The standard fixes its sequence.
  for (std::size_t i = 0; i < table_.size(); ++i) {
    table_[i] = i < kPeriod ? static_cast<std::byte>(random() >> 8) : table_[i - kPeriod];
  }
}

ConstBytes Pattern::next(std::size_t bytes) {
  const ConstBytes piece = ConstBytes(table_).subspan(offset_, bytes);
  offset_ = (offset_ + bytes) % kPeriod;
  return piece;
}

bool Pattern::continues_with(ConstBytes piece) {
  return std::memcmp(next(piece.size()).data(), piece.data(), piece.size()) == 0;
}

}  // namespace weir::bench
