#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "weir/socket.h"

namespace weir::bench {

// An endless stream of bytes that both ends know, which costs nothing to produce. Its period is a
// prime, so bytes left over from a ring's last lap do not pass for new ones.
class Pattern {
 public:
  static constexpr std::size_t kPeriod = 65521;

  explicit Pattern(std::size_t max_piece_bytes);

  // The stream's next bytes, at most `max_piece_bytes`. Valid as long as the Pattern is.
  ConstBytes next(std::size_t bytes);

  // Whether these are the stream's next bytes.
  [[nodiscard]] bool continues_with(ConstBytes piece);

 private:
  std::vector<std::byte> table_;
  std::size_t offset_ = 0;  // Below kPeriod.
};

}  // namespace weir::bench
