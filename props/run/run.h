#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "props/checkers/findings.h"

namespace weir::props {

// Hears a run's story, one event a line.
using Narrator = std::function<void(std::string_view line)>;

// What a run came to.
struct Run {
  std::optional<Violation> violation;             // The first.
  std::array<std::uint32_t, kRareStates> rare{};  // How often it reached each.
  std::uint64_t work_requests = 0;
  std::uint64_t digest = 0;  // Of every event and its time.
};

}  // namespace weir::props
