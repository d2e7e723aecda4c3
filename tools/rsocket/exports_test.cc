// The library exports rsockets' calls under librdmacm's versions, and nothing else.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "props/testing/shell.h"

namespace weir::rsockets {
namespace {

using testing::HasSubstr;
using testing::Not;

class Library : public tests::ShellTest {
 protected:
  Library() { export_path("LIBRARY", "tools/rsocket/libweir-rsocket.so"); }
};

TEST_F(Library, ExportsWhatLibrdmacmDoesAndRepoll) {
  const std::string list = "nm --dynamic --defined-only --extern-only --format=just-symbols ";
  const std::string theirs = succeeds("{ " + list + R"($(gcc -print-file-name=librdmacm.so) |
                                                grep '^r' | grep -v '^rdma_\|^repoll_'
                                              printf '%s@@RDMACM_1.5\n' repoll_{create,ctl,wait}
                                            } | sort)");
  EXPECT_THAT(theirs, HasSubstr("riowrite@@RDMACM_1.0\n"));
  EXPECT_EQ(succeeds(list + R"("$LIBRARY" | grep -v ^RDMACM_ | sort)"), theirs);
}

TEST_F(Library, HasItsSonameAndNeedsNoSystemC) {
  const std::string dynamic = succeeds(R"(readelf --dynamic "$LIBRARY"; ldd -r "$LIBRARY" 2>&1)");
  EXPECT_THAT(dynamic, HasSubstr("[libweir-rsocket.so.0]"));
  EXPECT_THAT(dynamic, Not(HasSubstr("systemc")));
  EXPECT_THAT(dynamic, Not(HasSubstr("undefined")));
}

TEST_F(Library, TakesOverByPreloadAndByLinkLine) {
  EXPECT_THAT(succeeds(R"(
    echo '#include <rdma/rsocket.h>
          int main(void) { return rsocket(AF_INET, SOCK_DGRAM, 0) != -1; }' >program.c
    ln -s "$LIBRARY" libweir-rsocket.so
    ln -s "$LIBRARY" libweir-rsocket.so.0
    gcc program.c -o old -lrdmacm
    gcc program.c -o new -L. -lweir-rsocket -lrdmacm
    LD_PRELOAD=./libweir-rsocket.so ./old 2>&1
    LD_LIBRARY_PATH=. ./new 2>&1)"),
              testing::MatchesRegex("(weir: libweir-rsocket has no datagram[^\n]*\n){2}"));
}

}  // namespace
}  // namespace weir::rsockets
