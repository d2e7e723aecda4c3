// Reads seeds from standard input, and prints each with the digest of its scenario's events.
#include <fmt/core.h>

#include <cstdint>
#include <iostream>

#include "props/run/simulate.h"
#include "props/scenario/generate.h"

int main() {
  using namespace weir::props;
  for (std::uint64_t seed = 0; std::cin >> seed;) {
    fmt::print("{} {:016x}\n", seed, simulate(generate(Family::kAny, seed)).digest);
  }
}
