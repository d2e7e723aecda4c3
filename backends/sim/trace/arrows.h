#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sim/trace.h"

namespace weir::sim {

// Finds the arrows that follow a request: one into each stage that it reaches, from the stage that
// it left last. A long message gets them for its first packet only, or they would hide the trace.
class Arrows {
 public:
  // Where a span is drawn.
  struct Anchor {
    HostId host;
    std::uint32_t lane;
    Picoseconds time;
  };

  // Returns where the arrow into this span begins, if it has one.
  std::optional<Anchor> follow(const Span& span, const Anchor& anchor);

 private:
  // The latest span of a request in one stage.
  struct Visit {
    Track track;
    const char* stage;
    Picoseconds end;
    Anchor anchor;
  };

  std::unordered_map<RequestTag, std::vector<Visit>> visits_;
  std::deque<RequestTag> by_age_;
};

}  // namespace weir::sim
