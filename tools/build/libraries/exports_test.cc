// Whatever a library exports is promised for good, so each symbol is listed in a .symbols file.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <string>

#include "props/testing/shell.h"
#include "weir/world.h"

namespace weir {
namespace {

using testing::HasSubstr;
using testing::Not;

class Libraries : public tests::ShellTest {
 protected:
  Libraries() { export_path("TOOLS", "tools"); }

  std::string output_of(const std::string& command) const {
    return succeeds("cd \"$TOOLS/build/libraries\"; export LC_ALL=C\n" + command);
  }

  std::string exports_of(const std::string& library) const {
    return output_of("nm --dynamic --demangle --defined-only --extern-only --format=just-symbols " +
                     library + " | sed -n 's/@@WEIR_0$//; /^WEIR_0$/!p' | sort -u");
  }
};

TEST_F(Libraries, WeirExportsTheSocketApiAndItsStack) {
  EXPECT_EQ(exports_of("libweir.so"), output_of("sort sockets.symbols weir.symbols"));
}

TEST_F(Libraries, SimExportsTheSocketApiAndTheWorld) {
  EXPECT_EQ(exports_of("libweir-sim.so"), output_of("sort sockets.symbols weir-sim.symbols"));
}

// Anything else would take the place of a program's own function of that name.
TEST_F(Libraries, PreloadExportsItsListWhichIsAllLibcs) {
  const std::string exports = exports_of("../../preload/libweir-preload.so");
  EXPECT_THAT(exports, HasSubstr("\nconnect\n"));
  // glibc has pidfd_spawn from 2.39 on.
  const std::string listed_and_in_libc = output_of(R"sh(
    { nm --dynamic --defined-only --format=just-symbols "$(gcc -print-file-name=libc.so.6)"
      printf '%s\n' pidfd_spawn pidfd_spawnp; } |
      sed 's/@.*//' | grep -xFf <(tr -d ' ;' <../../preload/exports.lds) | sort -u)sh");
  EXPECT_EQ(exports, listed_and_in_libc);
}

TEST_F(Libraries, WeirHasItsSonameAndSimItsOwn) {
  EXPECT_THAT(output_of("readelf --dynamic libweir.so"), HasSubstr("[libweir.so.0]"));
  EXPECT_THAT(output_of("readelf --dynamic libweir-sim.so"), HasSubstr("[libweir-sim.so.0]"));
}

TEST_F(Libraries, EachLoadsOnlyItsOwnBackend) {
  for (const std::string deployed : {"./libweir.so", "../../preload/libweir-preload.so"}) {
    EXPECT_THAT(output_of("ldd " + deployed),
                testing::AllOf(HasSubstr("libibverbs"), Not(HasSubstr("libsystemc"))));
  }
  EXPECT_THAT(output_of("ldd ./libweir-sim.so"),
              testing::AllOf(HasSubstr("libsystemc"), Not(HasSubstr("libibverbs"))));
}

TEST_F(Libraries, LeaveNoSymbolUnresolved) {
  EXPECT_THAT(output_of("ldd -r ./libweir.so ./libweir-sim.so 2>&1"), Not(HasSubstr("undefined")));
}

// Programs hold these in their own memory, and no symbol's name changes when one of them grows.
TEST(PublicTypes, KeepTheirReleasedLayout) {
  EXPECT_EQ(sizeof(Address), 28);
  EXPECT_EQ(sizeof(Error), 16);
  EXPECT_EQ(sizeof(Status), 16);
  EXPECT_EQ(sizeof(Result<std::size_t>), 32);
  EXPECT_LE(sizeof(Flags), 4);  // Only ever passed in a register, so its fourth byte is padding.
  EXPECT_EQ(offsetof(Flags, wait_all), 2);
  EXPECT_EQ(sizeof(Options), 32);
  EXPECT_EQ(offsetof(Options, inline_bytes), 24);
  EXPECT_EQ(sizeof(FabricOptions), 32);
  EXPECT_EQ(offsetof(FabricOptions, relaxed_ordering), 24);
  EXPECT_EQ(sizeof(Statistics), 56);
  EXPECT_EQ(sizeof(Socket), 16);
  EXPECT_EQ(sizeof(Listener), 16);
  EXPECT_EQ(sizeof(Readiness), 5);
  EXPECT_EQ(sizeof(PollEntry), 32);
  EXPECT_EQ(sizeof(World), 8);
  EXPECT_EQ(sizeof(World::Host), 16);

  // A field could hide in the padding at its end. This compiles only if there are five.
  [[maybe_unused]] const auto [send, receive, send_queue, receive_queue, inline_bytes] = Options{};
}

}  // namespace
}  // namespace weir
