#include "tools/model/plot/gnuplot.h"

#include <fmt/core.h>

#include <stdexcept>
#include <system_error>

#include "backends/linux/child.h"

namespace weir::plot {

std::string run_gnuplot(const std::string& script) try {
  // The option leaves out the user's start-up files.
  const os::Printed printed =
      os::Program({"gnuplot", "--default-settings"}, os::Program::Errors::kKept, script).wait();
  if (printed.status == 0) return printed.out;
  throw std::runtime_error(fmt::format(
      "gnuplot failed: {}; install version 5 or later, from the package gnuplot-nox", printed.err));
} catch (const std::system_error& error) {
  throw std::runtime_error(
      fmt::format("cannot run gnuplot, which draws the plots: {}; install the package gnuplot-nox",
                  error.code().message()));
}

}  // namespace weir::plot
