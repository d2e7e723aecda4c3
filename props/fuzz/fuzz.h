// Runs generated scenarios in worker processes, and shrinks and saves those that fail.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace weir::props {

struct FuzzOptions {
  static constexpr unsigned kMaxJobs = 256;

  // The campaign ends at whichever of these comes first. With neither, only failures end it.
  std::optional<std::chrono::duration<double>> duration{};
  std::optional<std::uint64_t> runs{};

  // Case N of a seed is the same scenario whatever the number of jobs.
  std::uint64_t seed = 1;
  unsigned jobs = 1;

  std::uint64_t max_failures = 20;  // Ends the campaign early.
  bool shrink = true;
  std::filesystem::path directory = ".";  // For the files of failures.
};

struct FuzzFailure {
  std::string invariant;
  std::string detail;
  std::uint64_t cases = 0;  // The failing case's number, from 1.
  std::uint64_t steps_before_shrinking = 0;
  std::uint64_t steps = 0;
  std::filesystem::path file;  // Empty if it could not be written; `detail` then says why.
  std::string replay_command;
};

struct RareStateCount {
  std::string name;
  std::uint64_t scenarios = 0;  // That reached it.
};

struct FuzzReport {
  std::uint64_t scenarios = 0;
  std::uint64_t failures = 0;
  std::uint64_t work_requests = 0;
  std::uint64_t digest = 0;  // Of every scenario's events. It does not depend on their order.
  double seconds = 0;
  double cpu_seconds = 0;  // Of all workers.
  std::vector<RareStateCount> rare_states;
  std::vector<FuzzFailure> saved;  // The first failure of each invariant.
};

// Called about ten times a second with the totals so far. Returning false ends the campaign.
using FuzzProgress = std::function<bool(const FuzzReport&)>;

// It forks, so call it from a process with one thread. Throws std::runtime_error, with a line that
// names the cause, for bad options or if the system refuses a process.
FuzzReport fuzz(const FuzzOptions& options, const FuzzProgress& progress = {});

}  // namespace weir::props
