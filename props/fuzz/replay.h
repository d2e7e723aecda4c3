#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace weir::props {

struct ReplayReport {
  bool failed = false;
  std::string invariant;
  std::string detail;
  std::uint64_t work_requests = 0;
  std::uint64_t digest = 0;
};

// Runs a saved scenario in a child process, and gives `tell` its story line by line: first the
// scenario, then each event. Throws std::runtime_error, with a line that names the file and the
// field, if the file is not a scenario.
ReplayReport replay(const std::filesystem::path& file,
                    const std::function<void(std::string_view line)>& tell);

}  // namespace weir::props
