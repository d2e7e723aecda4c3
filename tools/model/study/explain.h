// Where one message's time goes, from a socket's send to the return of the peer's receive.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "sim/profile.h"
#include "sim/trace.h"
#include "weir/options.h"

namespace weir::study {

// All the time that one stage took on the critical path.
struct Step {
  sim::HostId host;
  sim::Track track;
  std::string stage;
  sim::Picoseconds time = 0;
  std::uint32_t spans = 0;
};

struct Explanation {
  static constexpr std::uint32_t kMaxBytes = 8 << 20;
  static constexpr sim::HostId kReceiver = 0;

  std::string profile;
  std::uint32_t bytes = 0;
  sim::Picoseconds total = 0;  // By the clocks of the two tasks.
  std::vector<Step> steps{};   // In the order in which they first occur.
};

// On an idle connection whose buffers have grown to suit the size, with the receiver spinning.
Explanation explain(const sim::Profile& profile, const Options& sizes, std::uint32_t bytes);

// Walks back from `end` on `host`, each time to the span that ended last. Time that no span covers
// is the stage "waiting".
std::vector<Step> critical_path(std::span<const sim::Span> spans, sim::Picoseconds start,
                                sim::Picoseconds end, sim::HostId host);

}  // namespace weir::study
