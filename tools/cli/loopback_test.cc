// The command and the example on loopback, as an ordinary user. The test has a network namespace of
// its own, so nothing else moves the kernel's counters or takes its ports.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "props/testing/shell.h"

namespace weir::cli {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Loopback : public tests::ShellTest {
 protected:
  Loopback() {
    export_path("WEIR", "tools/cli/weir");
    export_path("SHOUT", "tools/example/shout_verbs");
    succeeds("cp $WEIR $SHOUT .; chmod 777 .");  // Another user may not reach the build tree.
  }

  std::string succeeds_as_user(const std::string& script) const {
    return succeeds(R"(cat >script <<'END'
      set -e -o pipefail
      test $UID != 0
      trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
      # shows PID PATTERN: waits until that process has such a line in `weir stat`.
      shows() {
        until [[ $(./weir stat | grep " $1/") =~ $2 ]]; do kill -0 $1; sleep 0.02; done
      }
    )" + script + R"(
END
      chmod 644 script
      if ((UID == 0)); then set -- setpriv --reuid=65534 --regid=65534 --clear-groups; fi
      "$@" bash script)");
  }
};

TEST_F(Loopback, CatMovesAGibibyteAndTheKernelsNetworkCarriesNoneOfIt) {
  succeeds_as_user(R"sh(
    numbers() { head -c 1G < <(seq 1000000000); }
    counters=$(</proc/net/dev)
    mkfifo received
    cmp received <(numbers) &
    comparer=$!
    ./weir cat --listen 127.0.0.1:7471 </dev/null >received &
    shows $! listening
    numbers | ./weir cat 127.0.0.1:7471
    wait $!
    wait $comparer
    test "$(</proc/net/dev)" = "$counters"

    # They do see TCP, even one attempt that is refused.
    (: >/dev/tcp/127.0.0.1/7471) 2>/dev/null || true
    test "$(</proc/net/dev)" != "$counters")sh");
}

TEST_F(Loopback, StatShowsSharedMemoryWithoutCredits) {
  succeeds_as_user(R"(
    mkfifo input
    ./weir cat --listen '[::1]:7471' </dev/null >received &
    server=$!
    shows $server 'listening .* shm$'
    ./weir cat '[::1]:7471' <input &
    exec 3>input
    echo hello >&3
    shows $server 'connected .* 6 +0 +- +- +shm$'
    exec 3>&-
    wait $!
    wait $server
    test $(<received) = hello)");
}

TEST_F(Loopback, WithNoDeviceAWildcardServesLoopbackAloneAndSaysSo) {
  if (std::filesystem::exists("/dev/infiniband")) GTEST_SKIP() << "This host has an RDMA device.";
  EXPECT_EQ(succeeds_as_user(R"(
    ./weir cat --listen 0.0.0.0:7471 </dev/null 2>&1 &
    shows $! 'listening .* shm \(loopback only: no RDMA device\)$'
    echo hello | ./weir cat 127.0.0.1:7471
    wait $!)"),
            "weir: no RDMA device found, so 0.0.0.0:7471 takes only loopback clients; see 'weir "
            "doctor'\nhello\n");
  const std::string report = succeeds_as_user("./weir doctor || test $? = 1");
  EXPECT_THAT(report, HasSubstr("only connections within this host"));
  EXPECT_THAT(report, ContainsRegex("ok +loopback +1 MiB went through shared memory"));
  EXPECT_THAT(succeeds_as_user("./weir bench --backend verbs --size 64 --count 20 --blocking"),
              ContainsRegex("two threads of this process, through shared memory at 127.0.0.1:"));
}

TEST_F(Loopback, BenchRunsBetweenTwoProcesses) {
  const std::string report = succeeds_as_user(R"(
    ./weir bench --backend verbs --listen 127.0.0.1:7471 &
    shows $! listening
    ./weir bench --backend verbs 127.0.0.1:7471 --size 64,1M --count 20
    wait $!)");
  EXPECT_THAT(report, HasSubstr("through shared memory. Every byte was verified."));
  EXPECT_THAT(report, ContainsRegex("1 MiB +20 "));
}

TEST_F(Loopback, TheExampleRuns) {
  EXPECT_EQ(succeeds_as_user(R"(
    ./shout_verbs 127.0.0.1:7471 &
    shows $! listening
    ./shout_verbs 127.0.0.1:7471 hello
    wait $!)"),
            "HELLO\n");
}

}  // namespace
}  // namespace weir::cli
