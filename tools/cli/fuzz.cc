#include "tools/cli/fuzz.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "tools/cli/progress_bar.h"
#include "tools/units/units.h"

namespace weir::cli {
namespace {

using units::format_count;

volatile std::sig_atomic_t interrupted = 0;

// A second one ends the process.
void note_interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

double fraction_done(const props::FuzzOptions& options, const props::FuzzReport& so_far) {
  const double of_time = options.duration ? so_far.seconds / options.duration->count() : 0;
  const auto scenarios = static_cast<double>(so_far.scenarios);
  return std::max(of_time, options.runs ? scenarios / static_cast<double>(*options.runs) : 0);
}

}  // namespace

props::FuzzReport fuzz_with_progress(const props::FuzzOptions& options) {
  if (std::signal(SIGINT, note_interrupt) == SIG_IGN) std::signal(SIGINT, SIG_IGN);
  ProgressBar bar;
  return props::fuzz(options, [&](const props::FuzzReport& so_far) {
    if (bar.due()) {
      bar.draw(fraction_done(options, so_far),
               fmt::format("{} scenarios, {} failed", format_count(so_far.scenarios),
                           format_count(so_far.failures)));
    }
    return interrupted == 0;
  });
}

}  // namespace weir::cli
