#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weir::props::exhaustive {

// Walks through every way in which a piece of deterministic code can be answered. Run the code,
// and run it again from the same state for as long as advance() is true.
class Choices {
 public:
  // A number from 0 to `most`.
  std::uint32_t up_to(std::uint32_t most) {
    if (most == 0) return 0;
    if (next_ == made_.size()) made_.push_back({0, most});
    return made_[next_++].value;
  }

  bool either() { return up_to(1) == 1; }

  bool advance() {
    next_ = 0;
    while (!made_.empty() && made_.back().value == made_.back().most) made_.pop_back();
    if (made_.empty()) return false;
    ++made_.back().value;
    return true;
  }

 private:
  struct Choice {
    std::uint32_t value;
    std::uint32_t most;
  };

  std::vector<Choice> made_;
  std::size_t next_ = 0;
};

}  // namespace weir::props::exhaustive
