#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <vector>

#include "tools/bench/harness/trial.h"

namespace weir::bench {

// The whole of a contender's main(). `body` takes the arguments, and returns what to print.
template <typename Body>
int run_contender(int argc, char** argv, Body body) try {
  return std::fputs(text_of(body(std::vector<std::string>(argv + 1, argv + argc))).c_str(),
                    stdout) < 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return EXIT_FAILURE;
}

}  // namespace weir::bench
