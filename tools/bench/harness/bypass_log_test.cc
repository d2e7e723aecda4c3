#include "tools/bench/harness/bypass_log.h"

#include <gtest/gtest.h>

#include <fstream>

namespace weir::bench {
namespace {

TEST(BypassLog, AddsUpBothDirectionsOfEveryBypass) {
  const BypassLog log;
  EXPECT_EQ(log.bypassed_bytes(), 0);
  std::ofstream(log.path())
      << "weir[1]: bypass with 127.0.0.1:5 is open: shm\n"
         "weir[1]: bypass with 127.0.0.1:5 has closed: sent 5000000000 and received 20 bytes by "
         "shm\n"
         "weir[1]: no bypass with 127.0.0.1:6: no key\n"
         "weir[2]: bypass with [::1]:7 has closed: sent 300 and received 4 bytes by rdma\n";
  EXPECT_EQ(log.bypassed_bytes(), 5'000'000'324);
  std::ofstream(log.path()) << "weir[1]: bypass with [::1]:7 has closed: sent nothing\n";
  EXPECT_THROW((void)log.bypassed_bytes(), std::runtime_error);
}

}  // namespace
}  // namespace weir::bench
