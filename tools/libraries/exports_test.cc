// Whatever a library exports is promised for good, so each symbol is listed in a .symbols file.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdio>
#include <string>

namespace {

using testing::HasSubstr;
using testing::Not;

std::string output_of(const std::string& command) {
  FILE* const pipe = popen(("cd tools/libraries && export LC_ALL=C && " + command).c_str(), "r");
  std::string output;
  for (std::array<char, 4096> line{}; std::fgets(line.data(), line.size(), pipe) != nullptr;) {
    output += line.data();
  }
  EXPECT_EQ(pclose(pipe), 0) << command;
  return output;
}

std::string exports_of(const std::string& library) {
  return output_of("nm --dynamic --demangle --defined-only --format=just-symbols " + library +
                   " | sed -n 's/@@WEIR_0$//; /^WEIR_0$/!p' | sort -u");
}

TEST(Libweir, ExportsTheSocketApiAndItsStack) {
  EXPECT_EQ(exports_of("libweir.so"), output_of("sort sockets.symbols weir.symbols"));
}

TEST(LibweirSim, ExportsTheSocketApiAndTheWorld) {
  EXPECT_EQ(exports_of("libweir-sim.so"), output_of("sort sockets.symbols weir-sim.symbols"));
}

TEST(Libweir, HasItsSonameAndNeedsNoSystemC) {
  const std::string dynamic = output_of("readelf --dynamic libweir.so");
  EXPECT_THAT(dynamic, HasSubstr("[libweir.so.0]"));
  EXPECT_THAT(dynamic, HasSubstr("[libibverbs.so.1]"));
  EXPECT_THAT(dynamic, Not(HasSubstr("systemc")));
}

TEST(LibweirSim, HasItsSonameAndNeedsNoRdmaCore) {
  const std::string dynamic = output_of("readelf --dynamic libweir-sim.so");
  EXPECT_THAT(dynamic, HasSubstr("[libweir-sim.so.0]"));
  EXPECT_THAT(dynamic, HasSubstr("systemc"));
  EXPECT_THAT(dynamic, Not(HasSubstr("verbs")));
}

TEST(Libraries, LeaveNoSymbolUnresolved) {
  EXPECT_THAT(output_of("ldd -r ./libweir.so ./libweir-sim.so 2>&1"), Not(HasSubstr("undefined")));
}

}  // namespace
