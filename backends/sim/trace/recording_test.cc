#include "backends/sim/trace/recording.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>

#include "backends/linux/child.h"
#include "backends/sim/simulation.h"
#include "weir/world.h"

namespace weir::sim {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// Returns when the last answer came.
Duration converse(World& world, int rounds, const std::string& client_name = "client") {
  const Address address = Address::parse("192.0.2.1:7471").value();
  Duration end{};
  std::array<std::byte, 3000> bytes{};
  world.host("192.0.2.1").spawn("server", [&](Stack& stack) {
    Socket socket = stack.listen(address).value().accept().value();
    while (socket.receive(bytes, {.wait_all = true}).value() != 0) socket.send(bytes).value();
  });
  world.host("192.0.2.2").spawn(client_name, [&](Stack& stack) {
    Socket socket = stack.connect(address).value();
    for (int i = 0; i < rounds; ++i) {
      socket.send(bytes).value();
      socket.receive(bytes, {.wait_all = true}).value();
    }
    end = stack.now();
  });
  world.run();
  return end;
}

class Trace : public testing::Test {
 protected:
  std::string path(const std::string& name) {
    trace_ = testing::TempDir() + '/' + name;
    std::ofstream(trace_) << "old";
    return trace_;
  }

  std::string jq(const std::string& filter) {
    return os::output_of({"jq", "-j", ".traceEvents | " + filter, trace_});
  }

  std::string trace_;
};

TEST_F(Trace, HasATrackForEachPartAndCountersForTheStream) {
  World world(1);
  world.trace(path("parts.json"));
  converse(world, 2);
  const std::string names = jq(R"(.[] | select(.ph == "M" and .pid == 2) | .args.name + "|")");
  for (const char* name : {"host 192.0.2.2|", "CPU: client|", "PCIe to adapter|", "PCIe to host|",
                           "send engine|", "receive engine|", "wire|"}) {
    EXPECT_THAT(names, HasSubstr(name));
  }
  const std::string counters = R"(map(select(.ph == "C").args) | )";
  EXPECT_EQ(jq(counters + R"(map(.["send ring bytes"]) | first(.[] | select(. > 0)))"), "3000");
  EXPECT_EQ(jq(counters + R"(map(.credits // empty) | max > min)"), "true");
  EXPECT_EQ(jq(counters + R"(map(.["receive ring bytes"] // empty) | last)"), "0");
  EXPECT_EQ(jq(counters + R"(map(.["send queue requests"]) | max > 0)"), "true");
}

TEST_F(Trace, ArrowsLeadFromAPostToThePeersPoll) {
  World world(1);
  world.trace(path("arrows.json"));
  converse(world, 1);
  EXPECT_EQ(jq(R"(
      map(select(.ph == "X")) as $spans
      | def span: . as $at | first($spans[]
          | select(.tid == $at.tid and .ts <= $at.ts and $at.ts < .ts + .dur));
      (map(select(.id)) | group_by(.id) | map({from: (.[0] | span), to: (.[1] | span)})) as $arrows
      | def origin: . as $span | first(($arrows[] | select(.to == $span).from | origin), $span);
      first($spans[] | select(.pid == 1 and .name == "read CQE" and .args.request)) | origin
      | [.pid, .name] | tostring)"),
            R"([2,"build WQE"])");
}

TEST_F(Trace, NeitherOverlapsSpansNorChangesTheRun) {
  const auto run = [&](const std::string& file) {
    World world(7);
    world.set_faults(true);
    if (!file.empty()) world.trace(path(file));
    return converse(world, 10);
  };
  const Duration untraced = run("");
  EXPECT_EQ(run("faults.vcd"), untraced);
  EXPECT_EQ(run("faults.json"), untraced);
  EXPECT_EQ(jq(R"(map(select(.ph == "X")) | group_by(.tid) | map(sort_by(.ts, .dur)
      | . as $all | range(1; length) | $all[. - 1].ts + $all[. - 1].dur - $all[.].ts) | max < 1e-5)"),
            "true");
}

TEST_F(Trace, NamesStayText) {
  World world(1);
  world.trace(path("names.json"));
  converse(world, 1, "\"}]}\\ </script>\n{0}\xff");
  EXPECT_THAT(jq(R"(.[] | select(.ph == "M").args.name)"),
              HasSubstr("CPU: \"}]}\\ </script>\n{0}\uFFFD"));
}

TEST_F(Trace, IsWholeAfterADeadlockAndSaysWhoWaits) {
  World world(1);
  world.host("192.0.2.1").spawn("lonely", [](Stack& stack) {
    stack.listen(Address::parse("192.0.2.1:1").value()).value().accept().value();
  });
  world.trace(path("deadlock.json"));
  EXPECT_THROW(world.run(), Deadlock);
  EXPECT_THAT(jq("last.name"), HasSubstr("task 'lonely' waits"));
  EXPECT_THROW(world.trace(path("late.json")), std::logic_error);
}

TEST_F(Trace, WaveformsOpenAfterEachRun) {
  World world(1);
  world.trace(path("waves.VCD"));
  const auto read = [&] {
    os::output_of({"vcd2fst", trace_, trace_ + ".fst"});
    return os::output_of({"fst2vcd", trace_ + ".fst"});
  };
  converse(world, 1);
  const std::string first = read();
  for (const char* text : {"SystemC", "module host_192_0_2_2", "module wire", " busy", " credits",
                           "b00000000000000000000101110111000 "}) {
    EXPECT_THAT(first, HasSubstr(text));
  }
  converse(world, 1);
  EXPECT_GT(read().size(), first.size());
}

TEST_F(Trace, ARunInWhichNothingHappensReplacesTheOldWaveforms) {
  World world(1);
  world.trace(path("idle.vcd"));
  world.host("192.0.2.1").spawn([](Stack&) {});
  world.run();
  EXPECT_THAT(os::output_of({"cat", trace_}), HasSubstr("$enddefinitions"));
}

TEST_F(Trace, KeepsWhatAChildRecordedBeforeItDied) {
  Recording recording(path("crash.json"));
  if (fork() == 0) {
    recording.begin_run();
    recording.add_host("192.0.2.1");
    recording.on_event(0, 0, "last words");
    std::raise(SIGKILL);
  }
  wait(nullptr);
  EXPECT_EQ(jq("length"), "0");
  recording.save();
  EXPECT_EQ(jq("last.name"), "last words");
}

TEST_F(Trace, RunsFollowEachOtherUntilItIsFull) {
  Recording recording(path("full.json"), 200'000);
  Simulation::record_all(&recording);
  for (const int rounds : {1, 100}) {
    World world(1);
    converse(world, rounds);
  }
  Simulation::record_all(nullptr);
  recording.save();
  EXPECT_TRUE(recording.is_full());
  EXPECT_EQ(jq("last.name"), "the trace is full, and ends here");
  EXPECT_EQ(jq(R"(map(select(.name == "process_name")) | length)"), "2");
  EXPECT_EQ(
      jq(R"(map(select(.pid == 1 and (.name | endswith("established"))).ts) | unique | length)"),
      "2");
}

TEST_F(Trace, AFailedWriteIsReportedAndAnUnusedFileIsLeftAlone) {
  World world(1);
  EXPECT_THAT([&] { world.trace("/nonexistent/t.json"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("'/nonexistent/t.json'")));
  world.trace("/dev/full");
  EXPECT_THAT([&] { converse(world, 1); },
              ThrowsMessage<std::runtime_error>(HasSubstr("No space left")));

  for (const char* name : {"unused.json", "unused.vcd"}) {
    Recording(path(name)).save();
    EXPECT_EQ(os::output_of({"cat", trace_}), "old");
  }
}

}  // namespace
}  // namespace weir::sim
