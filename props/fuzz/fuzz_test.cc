#include "props/fuzz/fuzz.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <stdexcept>
#include <string>

#include "core/transport/assert.h"
#include "props/fuzz/campaign.h"
#include "props/fuzz/replay.h"
#include "props/scenario/file.h"

namespace weir::props {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

// Sixty cases, of which those on iWARP call `misbehave`.
FuzzReport fuzz_with(const std::function<Run()>& misbehave, FuzzOptions options = {},
                     std::chrono::milliseconds cpu_limit = 10s) {
  options.runs = 60;
  if (options.directory == ".") options.directory = testing::TempDir();
  const Player play = [&](const Scenario& scenario, const Narrator&) {
    return scenario.iwarp ? misbehave() : Run{};
  };
  return run_campaign(play, cpu_limit, options, {});
}

Run leak() { return {.violation = Violation{Invariant::kNoLeak, "it leaks"}}; }

void expect_shrunk_and_saved(const FuzzReport& report, const std::string& invariant) {
  ASSERT_EQ(report.saved.size(), 1);
  const FuzzFailure& failure = report.saved[0];
  EXPECT_EQ(failure.invariant, invariant);
  EXPECT_TRUE(scenario_of(1, failure.cases - 1).iwarp);
  EXPECT_EQ(to_text(load(failure.file)), to_text({.iwarp = true}));
  EXPECT_EQ(failure.replay_command, "weir replay " + failure.file.string());
}

TEST(Fuzz, AViolationIsShrunkAndSavedAndTheCampaignGoesOn) {
  std::uint64_t on_iwarp = 0;
  for (std::uint64_t number = 0; number < 60; ++number) on_iwarp += scenario_of(1, number).iwarp;

  const FuzzReport report = fuzz_with(leak, {.jobs = 2});
  EXPECT_EQ(report.scenarios, 60);
  EXPECT_EQ(report.failures, on_iwarp);
  expect_shrunk_and_saved(report, "no-leak");
}

TEST(Fuzz, SoIsAFailedAssertion) {
  const FuzzReport report =
      fuzz_with([]() -> props::Run { assertion_failed("up == down", "f", 1); });
  EXPECT_EQ(report.scenarios, 60);
  expect_shrunk_and_saved(report, "no-crash");
  EXPECT_THAT(report.saved.at(0).detail, HasSubstr("up == down"));
}

TEST(Fuzz, SoIsAnException) {
  const FuzzReport report = fuzz_with(
      []() -> props::Run { throw std::runtime_error("out of luck"); }, {.max_failures = 1});
  expect_shrunk_and_saved(report, "no-crash");
  EXPECT_THAT(report.saved.at(0).detail, HasSubstr("out of luck"));
}

TEST(Fuzz, SoIsAnEndlessSpin) {
  const auto spin = []() -> props::Run {
    for (std::atomic<int> turns;;) turns ^= 1;
  };
  const FuzzReport report = fuzz_with(spin, {.max_failures = 1}, 200ms);
  EXPECT_EQ(report.failures, 1);
  expect_shrunk_and_saved(report, "liveness");
}

TEST(Fuzz, AFailureThatCannotBeSavedIsStillReported) {
  const FuzzReport report = fuzz_with(leak, {.max_failures = 1, .directory = "absent/folder"});
  EXPECT_THAT(report.saved.at(0).detail, HasSubstr("it leaks (cannot write absent/folder/"));
  EXPECT_TRUE(report.saved.at(0).file.empty());
}

TEST(Fuzz, TheReplayCommandIsQuotedForTheShell) {
  const std::string folder = testing::TempDir() + "it's here";
  std::filesystem::create_directories(folder);
  const FuzzReport report = fuzz_with(leak, {.max_failures = 1, .directory = folder});
  EXPECT_THAT(report.saved.at(0).replay_command, testing::ContainsRegex(R"(it'\\''s here/.*'$)"));
}

TEST(Fuzz, TheNumberOfJobsChangesNothing) {
  const FuzzReport one = fuzz({.runs = 40, .seed = 5, .jobs = 1});
  const FuzzReport three = fuzz({.runs = 40, .seed = 5, .jobs = 3});
  EXPECT_EQ(one.scenarios, 40);
  EXPECT_EQ(one.failures, 0);
  EXPECT_GT(one.work_requests, 0);
  EXPECT_EQ(three.work_requests, one.work_requests);
  EXPECT_EQ(three.digest, one.digest);
  EXPECT_NE(fuzz({.runs = 40, .seed = 6}).digest, one.digest);
}

TEST(Fuzz, TheProgressCallbackCanEndIt) {
  EXPECT_GT(fuzz({}, [](const FuzzReport& so_far) { return so_far.scenarios == 0; }).scenarios, 0);
}

TEST(Fuzz, ZeroJobsAreRefused) { EXPECT_THROW(fuzz({.jobs = 0}), std::runtime_error); }

TEST(Replay, TellsTheStoryWithoutChangingIt) {
  constexpr const char* kFile = "props/scenario/version_1.json";
  std::string story;
  const ReplayReport told =
      replay(kFile, [&](std::string_view line) { story.append(line).append("\n"); });
  EXPECT_FALSE(told.failed) << told.detail;
  EXPECT_EQ(told.digest, replay(kFile, {}).digest);
  for (const char* text : {"\"send_buffer_bytes\": 101", "b connector 1: posts DATA of",
                           "a acceptor 1: receive(64) returns", "a hardware: "}) {
    EXPECT_TRUE(story.find(text) != std::string::npos) << text;
  }
}

}  // namespace
}  // namespace weir::props
