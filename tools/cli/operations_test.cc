// weir run, weir key, weir stat and weir doctor. The guest's jobs try them with a device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/tcp.h>

#include <filesystem>

#include "core/transport/errors.h"
#include "props/testing/shell.h"
#include "tools/cli/doctor.h"
#include "tools/cli/stat.h"

namespace weir::cli {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::MatchesRegex;
using Verdict = Finding::Verdict;

class Command : public tests::ShellTest {
 protected:
  Command() {
    export_path("WEIR", "tools/cli/weir");
    export_path("PRELOAD", "tools/preload/libweir-preload.so");
  }

  void fails(const std::string& script, int status, const std::string& cause) const {
    const Printed printed = shell(script);
    EXPECT_EQ(printed.status, status) << script;
    EXPECT_EQ(printed.out, "") << script;
    EXPECT_THAT(printed.err, HasSubstr(cause));
    EXPECT_THAT(printed.err, MatchesRegex("weir: [^\n]+; [^\n]+\n"));
  }
};

TEST_F(Command, RunLoadsThePreloadAndPassesOnTheStatus) {
  EXPECT_THAT(succeeds("$WEIR run -- cat /proc/self/maps"), HasSubstr("libweir-preload.so"));
  EXPECT_EQ(shell("$WEIR run -- sh -c 'exit 42'").status, 42);
}

TEST_F(Command, RunLeavesTheArgumentsAlone) {
  EXPECT_EQ(succeeds("$WEIR run -- printf '%s|' '[a,b]' '' --help --sq -- stat"),
            "[a,b]||--help|--sq|--|stat|");
  EXPECT_EQ(succeeds("$WEIR run --sq 16 printf '%s|' '[a,b]' --help -- stat"),
            "[a,b]|--help|--|stat|");
}

TEST_F(Command, RunLeavesSignalsAndDescriptorsAlone) {
  const std::string look = "sh -c 'grep ^Sig[BI] /proc/self/status; ls /proc/self/fd'";
  EXPECT_EQ(succeeds("$WEIR run -- " + look), succeeds(look));
}

TEST_F(Command, RunTurnsEachFlagIntoItsVariable) {
  EXPECT_EQ(succeeds(R"(WEIR_SQ=99 WEIR_ONLY=7 $WEIR run --require-rdma --only 1 --only 2-3 \
                          --except 192.0.2.0/24 --connect-timeout 1s --log /dev/null --sndbuf 64k \
                          --rcvbuf=1M --sq 16 --rq 17 --inline 0 --tos 0x68 --post-send \
                          --ack-timeout 67ms --relaxed-ordering -- env | grep ^WEIR_ | sort)"),
            "WEIR_ACK_TIMEOUT=67ms\nWEIR_CONNECT_TIMEOUT=1s\nWEIR_EXCEPT=192.0.2.0/"
            "24\nWEIR_INLINE=0\nWEIR_LOG=/dev/null\n"
            "WEIR_ONLY=1,2-3\nWEIR_POST_SEND=1\nWEIR_RCVBUF=1M\nWEIR_RELAXED_ORDERING=1\nWEIR_"
            "REQUIRE_RDMA=1\nWEIR_RQ=17\nWEIR_SNDBUF=64k\n"
            "WEIR_SQ=16\nWEIR_TOS=0x68\n");
}

TEST_F(Command, RunPassesOnTheChoiceOfBypassOrItsSafeSide) {
  EXPECT_EQ(succeeds("$WEIR run --bypass eager --transports shm,rdma --key-file none -- "
                     "printenv WEIR_BYPASS WEIR_TRANSPORTS WEIR_KEY_FILE"),
            "eager\nshm,rdma\nnone\n");
  EXPECT_EQ(shell("WEIR_TRANSPORTS=smh $WEIR run -- printenv WEIR_BYPASS").out, "never\n");
  fails("$WEIR run --bypass often -- echo ran", 2, "give busy, eager or never");
}

TEST_F(Command, RunKeepsOtherPreloadsAndAddsItsOwnOnce) {
  EXPECT_THAT(succeeds("LD_PRELOAD=libm.so.6 $WEIR run -- $WEIR run -- printenv LD_PRELOAD"),
              MatchesRegex("libm.so.6:[^:]*/libweir-preload.so\n"));
}

TEST_F(Command, RunNamesABadVariableOnceAndGoesOn) {
  const Printed printed = shell("WEIR_ONLY=http $WEIR run -- $WEIR run -- printenv WEIR_EXCEPT");
  EXPECT_EQ(printed.status, 0);
  EXPECT_EQ(printed.out, "*\n");
  EXPECT_THAT(printed.err, MatchesRegex("weir: WEIR_ONLY: 'http' is not a port[^\n]*\n"));
}

TEST_F(Command, RunFindsTheLibraryOfAnInstalledTree) {
  succeeds("mkdir -p 'my tree'/{bin,lib}; cp $WEIR 'my tree/bin'; ln -s 'my tree/bin/weir' link");
  fails("./link run -- true", 1, "cannot find libweir-preload.so");
  EXPECT_THAT(succeeds("cp $PRELOAD 'my tree/lib'; ./link run -- cat /proc/self/maps"),
              HasSubstr("/my tree/lib/libweir-preload.so"));
}

TEST_F(Command, RunRefusesBadUsage) {
  fails("$WEIR run", 2, "no command");
  fails("$WEIR run --", 2, "no command");
  fails("$WEIR run --fast -- echo ran", 2, "no option --fast");
  fails("$WEIR run --sq 7 -- echo ran", 2, "--sq: cannot use '7'");
  fails("$WEIR run --only 192.0.2.0/33 -- echo ran", 2, "--only: '192.0.2.0/33'");
  fails("$WEIR run -- no-such-program", 127, "cannot run 'no-such-program'");
  fails("$WEIR run -- true$'\\r'", 127, "cannot run 'true\\r'");
  fails("$WEIR run --only -- true", 2, "--only needs a value");
  EXPECT_THAT(succeeds("$WEIR run --help"), HasSubstr("weir run [OPTIONS] -- COMMAND [ARGS]\n"));
  fails("touch text; $WEIR run -- ./text", 126, "Permission denied");
}

// Each of its programs prints "ran".
class RequiredRdma : public Command {
 protected:
  RequiredRdma() {
    succeeds(R"(echo 'int puts(const char*); int main(void) { puts("ran"); }' >ran.c
                gcc ran.c -o plain; gcc -static ran.c -o static)");
  }

  void refuses(const std::string& program, const std::string& cause) const {
    fails("$WEIR run --require-rdma -- " + program, 126, cause);
  }

  void runs(const std::string& command) const {
    const Printed printed = shell("$WEIR run --require-rdma -- " + command);
    EXPECT_EQ(printed.out + printed.err, "ran\n") << command;
  }
};

TEST_F(RequiredRdma, RefusesAStaticProgram) {
  refuses("./static", "./static is statically linked");
  succeeds("gcc -static-pie ran.c -o movable");
  fails("PATH=/absent::$PATH $WEIR run --require-rdma -- movable", 126, "statically linked");
}

// Every Go program has this section, stripped or not.
TEST_F(RequiredRdma, RefusesGoHoweverItIsLinked) {
  succeeds(R"(echo 'char mark[] __attribute__((section(".go.buildinfo"))) = "Go";' >go.c
              gcc -s ran.c go.c -o dynamic-go; gcc -static ran.c go.c -o static-go)");
  refuses("./dynamic-go", "is a Go program");
  refuses("./static-go", "is a Go program");
}

TEST_F(RequiredRdma, RefusesAProgramForAnotherMachineOrLibc) {
  succeeds(R"(put() { cp plain $1; printf $3 | dd of=$1 bs=1 seek=$2 conv=notrunc status=none; }
              put narrow 4 '\1'; put foreign 18 '\2'
              gcc ran.c -Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1 -o musl)");
  refuses("./narrow", "another processor or word size");
  refuses("./foreign", "another processor or word size");
  refuses("./musl", "is built for musl");
}

TEST_F(RequiredRdma, JudgesAScriptByItsInterpreter) {
  succeeds(R"(printf '#! ./static -x\n' >inner; printf '#!./inner' >outer
              printf '#!/bin/sh\necho ran' >script; echo 'echo ran' >bare; printf '#!./loop' >loop
              chmod +x inner outer script bare loop)");
  refuses("./outer", "./outer runs in ./static, which is statically linked");
  runs("./script");
  runs("./bare");
  refuses("./loop", "Too many levels");
}

TEST_F(RequiredRdma, RefusesThroughAWrapper) {
  succeeds(R"(cat >wrap.c <<'END'
    #include <fcntl.h>
    #include <spawn.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(int count, char** words, char** variables) {
      pid_t child;
      if (*words[1] == 'f') return fexecve(open(words[2], O_RDONLY), words + 2, variables);
      if (*words[1] == 'a') return execveat(open(".", O_RDONLY), words[2], words + 2, variables, 0);
      __auto_type spawn = *words[1] == 's' ? posix_spawn : posix_spawnp;
      return spawn(&child, words[2], 0, 0, words + 2, variables) || wait(0) < 0;
    }
END
    gcc -D_GNU_SOURCE wrap.c -o wrap)");
  for (const std::string wrapper :
       {"sh -c", "bash -c", "env", "./wrap spawn", "./wrap path", "./wrap file", "./wrap at"}) {
    const Printed printed = shell("$WEIR run --require-rdma -- " + wrapper + " ./static");
    EXPECT_NE(printed.status, 0) << wrapper;
    EXPECT_EQ(printed.out, "") << wrapper;
    EXPECT_THAT(printed.err, HasSubstr("is statically linked")) << wrapper;
    runs(wrapper + " ./plain");
  }
}

TEST_F(RequiredRdma, LetsAScriptExemptOneCommand) { runs("sh -c 'WEIR_REQUIRE_RDMA=0 ./static'"); }

// It has no interpreter, like a static program, and ldd runs it.
TEST_F(RequiredRdma, RunsTheLoaderItself) {
  runs(R"sh("$(ldd plain | grep -o '/[^ ]*/ld-[^ ]*')" ./plain)sh");
}

TEST_F(RequiredRdma, OtherwiseOnlyTheLogTells) {
  EXPECT_EQ(succeeds("$WEIR run -- ./static 2>&1"), "ran\n");
  EXPECT_THAT(succeeds("$WEIR run --log 1 -- ./static 2>&1"),
              MatchesRegex("weir: ./static is statically linked[^\n]*\nran\n"));
}

TEST_F(RequiredRdma, NoSocketEscapesToTcp) {
  succeeds(R"(gcc -xc - -o socket <<'END'
    #include <stdlib.h>
    #include <sys/socket.h>
    int main(int count, char** words) { return socket(AF_INET, SOCK_STREAM, atoi(words[1])) < 0; }
END
  )");
  const std::string tcp = " LD_PRELOAD=$PRELOAD ./socket 0";
  succeeds("WEIR_REQUIRE_RDMA=1 WEIR_ONLY=80" + tcp);
  fails("WEIR_ONLY=http" + tcp, 0, "(every connection uses TCP)");
  fails("WEIR_REQUIRE_RDMA=1 WEIR_ONLY=http" + tcp, 1, "sockets fail");
  fails("WEIR_REQUIRE_RDMA=1 WEIR_EXCEPT=192.0.2" + tcp, 1, "sockets fail");
  EXPECT_EQ(shell("WEIR_REQUIRE_RDMA=ture WEIR_ONLY=http" + tcp).status, 1);
  fails("WEIR_ONLY=http $WEIR run --require-rdma -- ./plain", 126, "WEIR_ONLY");
  EXPECT_EQ(shell("WEIR_REQUIRE_RDMA=ture $WEIR run -- printenv WEIR_REQUIRE_RDMA").out, "1\n");
  EXPECT_EQ(shell("$WEIR run --require-rdma -- ./socket 262").status, 1) << "Multipath TCP";
}

TEST_F(Command, DoctorWorksWithNoDevice) {
  if (std::filesystem::exists("/dev/infiniband")) GTEST_SKIP() << "This host has an RDMA device.";
  const Printed printed = shell("WEIR_SQ=lots $WEIR doctor");
  EXPECT_EQ(printed.status, 1);
  EXPECT_EQ(printed.err, "");
  EXPECT_THAT(printed.out,
              ContainsRegex("no RDMA device found[^\n]*\n +To fix: [^\n]*rdma link add"));
  EXPECT_THAT(printed.out, ContainsRegex("warning +setting +WEIR_SQ"));
  EXPECT_THAT(printed.out, ContainsRegex("ok +preload"));
  EXPECT_THAT(shell("$WEIR doctor --json").out, HasSubstr("\"ready\": false"));
}

TEST_F(Command, DoctorChecksTheKeyAndTheBypass) {
  const auto report = [&](const std::string& before) {
    return shell(before + " HOME=$PWD XDG_CONFIG_HOME= $WEIR doctor").out;
  };
  const std::string healthy = report("$WEIR key .config/weir/key >said;");
  EXPECT_THAT(healthy, ContainsRegex("ok +key +/[^\n]*/.config/weir/key"));
  EXPECT_THAT(healthy, ContainsRegex("ok +bypass"));
  EXPECT_THAT(report("WEIR_TRANSPORTS=rdma"), ContainsRegex("warning +bypass +the settings"));
  EXPECT_THAT(report("chmod 644 .config/weir/key;"),
              ContainsRegex("warning +key +[^\n]*all users can read[^\n]*\n +To fix: .*chmod"));
}

using Key = Command;

TEST_F(Key, IsSecretAndIsFoundWhereItIsPut) {
  const std::string user = "export HOME=$PWD XDG_CONFIG_HOME=; ";
  EXPECT_THAT(succeeds(user + "umask 0; $WEIR key"), HasSubstr("ssh HOST"));
  EXPECT_THAT(succeeds("cd .config/weir; ls -A; stat -c %a key; cat key"),
              MatchesRegex("key\n600\nweir-key-1:[0-9a-f]{64}\n"));
  EXPECT_EQ(succeeds(user + "$WEIR run -- true 2>&1"), "");
  succeeds(user + "WEIR_KEY_FILE='~/named' $WEIR key; test -s named; ! cmp named .config/weir/key");
  EXPECT_THAT(succeeds("$WEIR key -"), MatchesRegex("weir-key-1:[0-9a-f]{64}\n"));
}

TEST_F(Key, CanBeCopiedAsItSays) {
  succeeds(R"sh(ssh() { (cd other && sh -c "$2"); }
                mkdir other; eval "$($WEIR key "it's mine" | grep '^  ssh')"
                cmp "it's mine" other/.config/weir/key)sh");
  EXPECT_EQ(succeeds("stat -c %a other/.config/weir/key"), "600\n");
}

TEST_F(Key, ReplacesAFileOnlyIfTold) {
  succeeds("mkdir keys; echo old >keys/key; ln -s keys/key link; mkfifo fifo");
  fails("$WEIR key keys/key", 1, "exists already");
  fails("$WEIR key link", 1, "--force");
  EXPECT_EQ(succeeds("ls -A keys; cat link"), "key\nold\n");
  succeeds("$WEIR key --force link; test -L link; grep weir-key keys/key");
  EXPECT_EQ(succeeds("ls -A keys; stat -c %a keys/key"), "key\n600\n");
  for (const std::string path : {"fifo", "keys", "new/"}) {
    fails("$WEIR key --force " + path, 1, "not a regular file");
  }
  fails("$WEIR key link/below", 1, "cannot write");
  fails("HOME=$PWD XDG_CONFIG_HOME= $WEIR key --force ''", 2, "empty");
  fails("HOME= XDG_CONFIG_HOME= $WEIR key", 1, "HOME is not set");
}

TEST_F(Key, ABadOneIsNamedOnceAndTheProgramRunsOn) {
  const Printed printed =
      shell("install -m 600 <(echo short) key; $WEIR run --key-file key -- sh -c 'env echo ran'");
  EXPECT_EQ(printed.out, "ran\n");
  EXPECT_THAT(printed.err, MatchesRegex("weir: key: the key has under 32[^\n]*\n"));
}

TEST_F(Key, IsStillFoundAfterTheProgramChangesFolder) {
  EXPECT_THAT(succeeds(R"($WEIR key mine >said; $WEIR run --key-file mine -- \
                            env -C / printenv WEIR_KEY_FILE 2>&1)"),
              MatchesRegex("/[^\n]*/mine\n"));
}

std::vector<status::Line> some_sockets() {
  using status::Path;
  using status::State;
  const Address here = Address::parse("192.0.2.1:80").value();
  const Address there = Address::parse("192.0.2.2:4000").value();
  const status::TcpFigures tcp{TCP_ESTABLISHED, true, 1, 2, 3, 4};
  return {{7, "web", {3, State::kListening, Path::kRdmaAndTcp, here}},
          {7, "web", {4, State::kConnected, Path::kRdma, here, there}, 1000, 20, 3, 124, 5, 6},
          {7,
           "web",
           {5, State::kConnected, Path::kSharedMemory, here, there, "", Path::kSharedMemory},
           500,
           70,
           0,
           0,
           10,
           20,
           tcp},
          {7,
           "web\xc3",
           {6, State::kConnected, Path::kTcp, here, there, "no route", Path::kRdma},
           30,
           40,
           0,
           0,
           0,
           0,
           tcp}};
}

TEST(Stat, PrintsATable) {
  EXPECT_EQ(
      as_text(some_sockets()),
      "Program  PID/FD  State      Local         Peer            "
      "Recv-Q  Send-Q  Received  Sent  By-TCP  By-shm  By-RDMA  Credits  Stalls  Path\n"
      "web      7/3     listening  192.0.2.1:80  *               "
      "     -       -         -     -       -       -        -        -       -  rdma+tcp\n"
      "web      7/4     connected  192.0.2.1:80  192.0.2.2:4000  "
      "     5       6        20  1000       0       0     1020      124       3  rdma\n"
      "web      7/5     connected  192.0.2.1:80  192.0.2.2:4000  "
      "    13      24        72   501       3     570        0        -       -  shm\n"
      "web\xc3     7/6     connected  192.0.2.1:80  192.0.2.2:4000  "
      "     3       4        42    31       3       0       70        -       -  tcp (no route)\n");
}

TEST(Stat, ShowsNoFigureThatIsNotKnown) {
  status::Line line = some_sockets().back();
  line.tcp.reset();
  EXPECT_THAT(as_text({line}), ContainsRegex(":4000( +-){5} +0 +70( +-){2} +tcp"));
  EXPECT_THAT(as_json({line}), HasSubstr(R"("bytes_sent": null)"));
}

TEST(Stat, TakesTheStateOfTcpFromTheKernel) {
  status::Line line = some_sockets().back();
  for (const auto& [state, name] :
       {std::pair{TCP_SYN_SENT, " connecting "}, std::pair{TCP_CLOSE_WAIT, " closing "},
        std::pair{TCP_CLOSE, " closed "}}) {
    line.tcp = {.state = static_cast<std::uint8_t>(state)};
    EXPECT_THAT(as_text({line}), HasSubstr(name));
  }
}

TEST(Stat, PrintsJson) {
  std::string json = as_json(some_sockets());
  std::erase_if(json, [](char c) { return c == ' ' || c == '\n'; });
  for (const char* part :
       {R"("version":1)", R"("path":"rdma+tcp")", R"("bytes_sent":1000,"bytes_received":20)",
        R"("credits":124,"credit_stalls":3)", R"("credits":null)", R"("reason":"noroute")",
        R"("bytes_sent":501,"bytes_received":72,"unsent_bytes":24,"unread_bytes":13)",
        R"("paths":{"tcp":{"bytes_sent":1,"bytes_received":2},"shm":{"bytes_sent":500,)"}) {
    EXPECT_THAT(json, HasSubstr(part));
  }
  EXPECT_THAT(as_json(std::vector<status::Line>{}), HasSubstr(R"("connections": [])"));
}

class Doctor : public testing::Test {
 protected:
  Survey::Device& device() { return survey_.devices[0]; }
  Survey::Port& port() { return device().ports[0]; }

  void expect_only(Verdict verdict, const std::string& check, const std::string& fix) const {
    Diagnosis diagnosis = diagnose(survey_);
    EXPECT_EQ(diagnosis.is_ready(), verdict != Verdict::kProblem);
    std::erase_if(diagnosis.findings, [](const Finding& f) { return f.verdict == Verdict::kOk; });
    ASSERT_EQ(diagnosis.findings.size(), 1) << as_text(diagnosis);
    EXPECT_EQ(diagnosis.findings[0].verdict, verdict);
    EXPECT_EQ(diagnosis.findings[0].check, check);
    EXPECT_THAT(diagnosis.findings[0].fix, HasSubstr(fix));
  }

  const Survey::Port working_{
      1, true, false, "RoCE", 4096, {Address::parse("192.0.2.1:0").value()}, Status{}};
  Survey survey_{.devices = {{.name = "mlx5_0", .ports = {working_}}}, .preload_library = "/lib"};
};

TEST_F(Doctor, HasNothingToFixOnAHealthyHost) {
  const std::string text = as_text(diagnose(survey_));
  EXPECT_THAT(text, HasSubstr("mlx5_0/1 has 192.0.2.1\n"));
  EXPECT_THAT(text, HasSubstr("RDMA works on this host."));
  EXPECT_THAT(text, testing::Not(HasSubstr("To fix")));
}

TEST_F(Doctor, ShowsTheTrafficClassInUse) {
  EXPECT_THAT(as_text(diagnose(survey_)), ContainsRegex("unknown .*'mkdir .*/rdma_cm/mlx5_0'"));
  port().default_class = 106;
  EXPECT_THAT(as_text(diagnose(survey_)), HasSubstr("uses 0x6a (DSCP 26), from default_roce_tos"));
  survey_.traffic_class = 0;
  EXPECT_THAT(as_text(diagnose(survey_)), HasSubstr("uses 0x00 (DSCP 0), from WEIR_TOS"));
}

TEST_F(Doctor, TellsWhyADeviceCannotBeOpened) {
  device() = {.name = "mlx5_0", .open_error = EACCES};
  expect_only(Verdict::kProblem, "permissions", "/dev/infiniband");
  device().open_error = ENODEV;
  expect_only(Verdict::kProblem, "device", "ibverbs-providers");
  device().has_file = false;
  expect_only(Verdict::kProblem, "device", "ib_uverbs");
}

TEST_F(Doctor, BlamesTheManagerAndNotTheAddress) {
  port() = {.number = 1, .is_active = true};
  survey_.manager_error = ENOENT;
  expect_only(Verdict::kProblem, "device", "rdma_ucm");
  survey_.manager_error = EACCES;
  expect_only(Verdict::kProblem, "permissions", "/dev/infiniband");
}

TEST_F(Doctor, TellsWhatAPortLacks) {
  port() = {.number = 1, .fabric = "InfiniBand"};
  expect_only(Verdict::kProblem, "port", "cable");
  port().awaits_subnet_manager = true;
  expect_only(Verdict::kProblem, "port", "opensm");
  port().is_active = true;
  expect_only(Verdict::kProblem, "address", "ib_ipoib");
}

TEST_F(Doctor, OnlyWarnsOfASparePort) {
  device().ports.push_back({.number = 2});
  expect_only(Verdict::kWarning, "port", "cable");
}

TEST_F(Doctor, WarnsOfLittleLockedMemory) {
  survey_.locked_memory_limit = 8 << 20;
  expect_only(Verdict::kWarning, "locked memory", "ulimit -l");
}

TEST_F(Doctor, OnlyWarnsOfAFailureOnLoopback) {
  survey_.loopback_transfer =
      Error(std::errc::too_many_files_open, "none is left; raise the limit");
  expect_only(Verdict::kWarning, "loopback", "raise the limit");
}

TEST_F(Doctor, WarnsOfWhatKeepsConnectionsOnTcp) {
  survey_.key = Error(std::errc::permission_denied, "no key; make one");
  expect_only(Verdict::kWarning, "key", "make one");
  survey_.key = {};
  survey_.local_bypass = Error(std::errc::not_supported, "no answer; load tcp_diag");
  expect_only(Verdict::kWarning, "bypass", "load tcp_diag");
}

TEST_F(Doctor, GivesTheCureOfAFailedTransfer) {
  port().transfer = Status(transport::kLockedMemoryLimit);
  expect_only(Verdict::kProblem, "transfer", "ulimit -l");
}

}  // namespace
}  // namespace weir::cli
