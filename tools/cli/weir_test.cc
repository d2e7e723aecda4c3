// The command as a user meets it: each test types into a shell, in a folder of its own.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "props/testing/shell.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Weir : public tests::ShellTest {
 protected:
  Weir() {
    add_to_path("tools/cli");
    succeeds("seq 200000 | gzip -1 >in; truncate --size 300007 in");
  }

  // With one line: the cause, then the cure.
  void fails(const std::string& script, int status, const std::string& cause) const {
    SCOPED_TRACE(script);
    const Printed printed = shell(script);
    EXPECT_EQ(printed.status, status);
    EXPECT_EQ(printed.out, "");
    EXPECT_THAT(printed.err, HasSubstr(cause));
    EXPECT_THAT(printed.err, testing::MatchesRegex("weir: [^\n]+(; | must )[^\n]+\n"));
  }
};

TEST_F(Weir, WithNoArgumentsStreamsAndReports) {
  const Printed printed = shell("weir");
  EXPECT_EQ(printed.status, 0);
  EXPECT_EQ(printed.err, "");
  EXPECT_THAT(printed.out, HasSubstr("32 MiB between two simulated hosts and verified"));
  for (const char* row : {"simulated time", "throughput", "work requests", "doorbells",
                          "BlueFlame posts", "ring wraps", "credit updates"}) {
    EXPECT_THAT(printed.out, ContainsRegex(std::string(row) + " +[1-9]"));
  }
}

TEST_F(Weir, HasAVersionAndHelpWithExamples) {
  EXPECT_THAT(succeeds("weir --version"), testing::MatchesRegex("weir [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  for (const std::string command :
       {"weir", "weir sim copy", "weir cat", "weir bench", "weir fuzz", "weir replay"}) {
    EXPECT_THAT(succeeds(command + " --help"), HasSubstr("Examples:\n  " + command));
  }
}

TEST_F(Weir, RunsPerftestOnAProfileThatWasPrintedAndEdited) {
  const std::string test = "weir sim perftest ib_write_bw --bytes 64k ";
  succeeds("weir sim profile connectx-6 >same.json");
  succeeds("sed '/rate_gbps/s/200/50/; s/$/\\r/' same.json >slow.json");
  EXPECT_EQ(succeeds(test + "--profile same.json"), succeeds(test + "--profile ConnectX-6"));
  succeeds(test + "--profile connectx-6$'\\r'; weir sim profile same.json$'\\r'");
  EXPECT_THAT(succeeds(test + "--profile slow.json --json"),
              ContainsRegex("\"bytes_per_second\": 62[0-9]{8}\\."));
  EXPECT_THAT(succeeds("weir sim perftest ib_atomic_lat --bytes 8 --json"),
              ContainsRegex("\"latency_us\": 2\\."));
  EXPECT_THAT(succeeds("weir sim perftest ib_read_lat"), HasSubstr("8388608"));
  EXPECT_NE(succeeds("weir sim copy in out --profile slow.json --json"),
            succeeds("weir sim copy in out --profile same.json --json"));

  EXPECT_THAT(succeeds("weir sim validate --profile same.json"), HasSubstr("The bounds hold"));
  EXPECT_EQ(shell("weir sim validate --profile slow.json").status, 1);

  succeeds("sed s/lanes/lans/ same.json >bad.json");
  fails(test + "--profile bad.json", 2, "bad.json: unknown key \"lans\" in pcie");
  fails("weir sim profile connectx-4", 2, "use connectx-2");
  fails("weir sim perftest ib_write", 2, "use ib_write_lat");
  fails("weir sim perftest ib_atomic_bw --bytes 4", 2, "give 8");
  fails("weir bench --backend verbs --profile connectx-2", 2, "drop --profile");
}

TEST_F(Weir, RefusesBadUsage) {
  fails("weir frobnicate", 2, "frobnicate; see 'weir --help'");
  fails("weir sim cpy in out", 2, "there is no subcommand cpy; see 'weir sim --help'");
  fails("weir fuzz --second 5", 2, "there is no option --second; see 'weir fuzz --help'");
  fails("weir bench --backnd sim", 2, "there is no option --backnd");
  fails("weir --trace t.json fuzz", 2, "there is no option --trace; see 'weir fuzz --help'");
  fails("weir doctor$'\\r'", 2, "there is no subcommand doctor\\r;");
  fails("weir sim", 2, "see 'weir sim --help'");
  fails("weir sim copy in", 2, "OUT is required; see 'weir sim copy --help'");
  fails("weir sim copy in out --seed", 2, "--seed needs a value; see");
  fails("weir sim copy in out --sndbuf 0", 2, "--sndbuf: 0 is out of range");
  fails("weir sim copy in out --rcvbuf 99999999999999999999G", 2, "from 2 bytes to 512 MiB");
  fails("weir sim copy in out --rcvbuf lots", 2, "'lots' is not a size");
  fails("weir sim copy in out --sq 7", 2, "--sq: cannot use '7'; give a whole number from 8 to");
  fails("weir sim copy in out --rq 65535", 2, "to 65534");
  fails("weir sim copy in out --inline 2k", 2, "--inline");
  fails("weir sim copy in out --seed=-1", 2, "--seed");
  fails("weir cat 192.0.2.1", 2, "write it like 192.0.2.1:7471");
  fails("weir cat 192.0.2.1:65536", 2, "the port");
  fails("weir bench --backend tcp", 2, "give sim or verbs");
  fails("weir bench --backend sim 192.0.2.1:1", 2, "drop the address");
  fails("weir bench --backend sim --listen", 2, "drop --listen");
  fails("weir bench --backend verbs --seed 2", 2, "drop --seed");
  fails("weir bench --backend verbs --trace t.json", 2, "drop --trace");
  fails("weir bench --backend sim --size 0", 2, "--size");
  fails("weir bench --backend sim --size 64,lots", 2, "--size: 'lots'");
  fails("weir sim copy in out more", 2, "more; see 'weir sim copy --help'");
  fails("weir bench --backend verbs --listen", 2, "requires ADDRESS:PORT");
  fails("weir bench --backend verbs --listen 127.0.0.1:1 --count 5", 2, "the connecting end");
  EXPECT_EQ(succeeds("ls -A"), "in\n");
}

TEST_F(Weir, SaysWhenThereIsNoDevice) {
  if (fs::exists("/dev/infiniband")) GTEST_SKIP() << "This host has an RDMA device.";
  fails("weir cat 198.51.100.1:7471", 1, "no RDMA device found");
  fails("weir cat --listen 198.51.100.1:7471", 1, "no RDMA device found");
  fails("weir bench --backend verbs 198.51.100.1:7471", 1, "no RDMA device found");
}

TEST_F(Weir, CopiesFilesOfAnyLengthWithAnySizes) {
  succeeds(R"(
    for bytes in 0 1 65535 65536 65537 300007; do
      head -c $bytes in >part
      for sizes in '' '--sndbuf 4099 --rcvbuf 5003 --sq 16 --rq 16' '--sq 65534 --rq 8 --inline 0'; do
        weir sim copy part out $sizes
        cmp part out
      done
    done
    head -c 1001 in >part
    weir sim copy part out --sndbuf 2 --rcvbuf 2 --sq 8 --rq 8
    cmp part out)");
}

TEST_F(Weir, CopiesAlthoughTheLastAckIsLost) {
  succeeds(R"(
    head -c 30007 in >small
    for seed in 9 46 94 96 $(seq 20 40); do
      weir sim copy small out --faults --seed $seed --sndbuf 4099 --rcvbuf 5003 --json
    done)");
}

TEST_F(Weir, CopiesThroughFaults) {
  const std::string reports = succeeds(R"(
    for seed in $(seq 12); do
      weir sim copy in out$seed --faults --seed $seed --sndbuf 4099 --rcvbuf 5003 --json
      cmp in out$seed
    done)");
  EXPECT_THAT(reports, ContainsRegex("\"retransmissions\": [1-9]"));
  EXPECT_THAT(succeeds("weir sim copy in out --json"), HasSubstr("\"retransmissions\": 0,"));
}

TEST_F(Weir, TheSeedAloneDecidesTheReport) {
  const std::string report = succeeds("weir sim copy in out --faults --seed 5 --sndbuf 64k");
  EXPECT_EQ(succeeds("dd if=in bs=999 | weir sim copy - o --faults --seed 5 --sndbuf 64KiB"),
            report);
  const std::string other = succeeds("weir sim copy in out --faults --seed 6 --sndbuf 64k");
  EXPECT_NE(other.substr(other.find('\n')), report.substr(report.find('\n')));
}

TEST_F(Weir, CopyReportsTheSizesInUse) {
  const std::string json = succeeds("weir sim copy in out --sndbuf 4099 --rq 16 --json");
  EXPECT_THAT(json, HasSubstr("\"sndbuf\": 4099,"));
  EXPECT_THAT(json, HasSubstr("\"rq\": 16,"));
  EXPECT_THAT(json, HasSubstr("\"bytes\": 300007,"));
  EXPECT_EQ(succeeds("weir sim copy in out --sndbuf auto --rcvbuf AUTO --json"),
            succeeds("weir sim copy in out --json"));
}

TEST_F(Weir, CopiesToPipesAndDevices) {
  succeeds(R"(
    weir sim copy in - | cmp in
    weir sim copy in /dev/stdout | cmp in
    weir sim copy - - <in >out; cmp in out
    mkfifo fifo; cmp in fifo & weir sim copy in fifo; wait $!; test -p fifo
    weir sim copy /dev/null /dev/null; test -c /dev/null)");
}

TEST_F(Weir, CopyKeepsModesAndFollowsLinks) {
  EXPECT_EQ(succeeds(R"(
    umask 027
    mkdir sub; echo old >sub/real; chmod 604 sub/real; ln -s real sub/link; ln -s new sub/dangling
    weir sim copy in sub/link >/dev/null; weir sim copy in sub/dangling >/dev/null
    cmp in sub/real; cmp in sub/new; test -L sub/link -a -L sub/dangling
    stat -c %a sub/real sub/new)"),
            "604\n640\n");
}

TEST_F(Weir, CopyRefusesBadFilesAndChangesNothing) {
  succeeds("echo old >out; cp in original; ln in hard; ln -s in soft; ln -s loop loop");
  fails("weir sim copy missing out", 1, "cannot read 'missing': No such file");
  fails("weir sim copy . out", 1, "Is a directory");
  fails("weir sim copy in .", 1, "Is a directory");
  fails("weir sim copy in ''", 1, "cannot write ''");
  fails("weir sim copy in nowhere/out", 1, "'nowhere/out': No such file");
  fails("weir sim copy in loop", 1, "symbolic links");
  fails("weir sim copy - out <&-", 1, "cannot read standard input");
  for (const std::string same : {"in", "./in", "hard", "soft", "- >>in"}) {
    fails("weir sim copy in " + same, 1, "the same file");
  }
  fails("weir sim copy in /dev/full", 1, "No space left");
  fails("weir --version >/dev/full", 1, "cannot write standard output");
  fails("ulimit -f 100; weir sim copy in out", 1, "cannot write 'out': File too large");
  EXPECT_THAT(succeeds("cmp in original; cat out; ls -A"),
              testing::AllOf(testing::StartsWith("old\n"), Not(HasSubstr(".weir"))));
}

TEST_F(Weir, LeavesNoEmptyTrace) {
  succeeds("echo old >kept");
  fails("weir sim copy missing out --trace new", 1, "cannot read 'missing'");
  fails("weir sim copy missing out --trace kept", 1, "cannot read 'missing'");
  EXPECT_THAT(shell("weir sim study types --trace new").err, HasSubstr("there is no trace"));
  EXPECT_EQ(succeeds("cat kept; ls -A"), "old\nin\nkept\n");
  for (const std::string trace : {"new", "new.vcd", "/dev/null"}) {
    EXPECT_EQ(shell("weir sim copy in out --json --trace " + trace).err, "");
  }
  succeeds("test -s new -a -s new.vcd");
}

TEST_F(Weir, AnInterruptedCopyLeavesNoTrace) {
  // Once the pipe has taken more than it holds, the copy is under way.
  EXPECT_EQ(succeeds(R"(
    echo old >out; mkfifo fifo
    weir sim copy fifo out &
    exec 3>fifo; cat in >&3; test -f .weir-*
    kill $!; wait $! || echo $?
    cat out; LC_ALL=C ls -A)"),
            "143\nold\nfifo\nin\nout\n");
}

TEST_F(Weir, BenchesTheSimulatorRepeatably) {
  const std::string command = "weir bench --backend SIM --size 64,4k --count 50";
  const std::string report = succeeds(command);
  EXPECT_THAT(report, ContainsRegex("p99 +max\n +64 bytes +50 .*\n +4 KiB +50 "));
  EXPECT_THAT(report, ContainsRegex("throughput\n +64 bytes +50 .*\n +4 KiB +50 "));
  EXPECT_EQ(succeeds(command), report);

  const std::string json = succeeds(command + " --test bandwidth --blocking --json");
  EXPECT_THAT(json, ContainsRegex("\"messages_per_second\": [1-9]"));
  EXPECT_THAT(json, Not(HasSubstr("latency")));
}

TEST_F(Weir, FuzzesTheSameWithAnyNumberOfJobs) {
  const std::string json = succeeds("weir fuzz --runs 40 --seed 3 --json");
  EXPECT_THAT(json,
              ContainsRegex("\"scenarios\": 40,\n +\"failures\": 0,\n +\"work_requests\": [1-9]"));
  EXPECT_EQ(succeeds("weir fuzz --runs 40 --seed 3 --json --jobs 3"), json);
  EXPECT_NE(succeeds("weir fuzz --runs 40 --seed 4 --json"), json);
  EXPECT_THAT(succeeds("weir fuzz --seconds 1"), HasSubstr("No scenario failed"));
  fails("weir fuzz --jobs 0", 2, "--jobs");
}

TEST_F(Weir, ReplayRefusesWhatIsNoScenario) {
  fails("weir replay missing", 1, "missing");
  fails("head -c 2M /dev/zero >large; weir replay large", 1, "larger than");
}

}  // namespace
}  // namespace weir::cli
