// Stands in for libFuzzer in the ordinary build.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "props/parsers/fuzz.h"

namespace weir::fuzzing {
namespace {

constexpr int kVariations = 300;

// A seed is a line, in which \xNN is that byte.
std::vector<std::uint8_t> decode(const std::string& line) {
  std::vector<std::uint8_t> bytes;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const bool is_escape = line.compare(i, 2, "\\x") == 0;
    bytes.push_back(static_cast<std::uint8_t>(
        is_escape ? std::stoi(line.substr(i + 2, 2), nullptr, 16) : line[i]));
    if (is_escape) i += 3;
  }
  return bytes;
}

TEST(FuzzTarget, HoldsOnItsSeedsAndOnVariationsOfThem) {
  std::ifstream file(std::getenv("SEEDS"));
  std::minstd_rand random;
  int seeds = 0;
  for (std::string line; std::getline(file, line); ++seeds) {
    const std::vector<std::uint8_t> seed = decode(line);
    LLVMFuzzerTestOneInput(seed.data(), seed.size());
    for (int i = 0; i < kVariations && !seed.empty(); ++i) {
      std::vector<std::uint8_t> varied = seed;
      varied[random() % seed.size()] = static_cast<std::uint8_t>(random());
      varied[random() % seed.size()] = seed[random() % seed.size()];
      LLVMFuzzerTestOneInput(varied.data(), varied.size());
    }
  }
  EXPECT_GT(seeds, 0);
}

}  // namespace
}  // namespace weir::fuzzing
