#include <fmt/core.h>

#include <cstdio>
#include <exception>

#include "tools/model/calibration/fit.h"

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: fit NAME|FILE >FITTED.json\n", stderr);
    return 2;
  }
  using namespace weir::calibration;
  fmt::print("{}", fit(weir::sim::Profile::load(argv[1]), measurements()).to_json());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fit: %s\n", error.what());
  return 1;
}
