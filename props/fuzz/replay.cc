#include "props/fuzz/replay.h"

#include <chrono>
#include <sstream>

#include "props/fuzz/apart.h"
#include "props/run/simulate.h"
#include "props/scenario/file.h"

namespace weir::props {

ReplayReport replay(const std::filesystem::path& file,
                    const std::function<void(std::string_view line)>& tell) {
  constexpr auto kCpuLimit = std::chrono::seconds(20);
  const Scenario scenario = load(file);
  std::istringstream text(to_text(scenario));
  for (std::string line; tell && std::getline(text, line);) tell(line);

  const Run run = play_apart(simulate, scenario, kCpuLimit, tell);
  ReplayReport report{run.violation.has_value(), {}, {}, run.work_requests, run.digest};
  if (run.violation) {
    report.invariant = name_of(run.violation->invariant);
    report.detail = run.violation->detail;
  }
  return report;
}

}  // namespace weir::props
