#include "props/scenario/scenario.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "props/scenario/file.h"
#include "props/scenario/generate.h"
#include "props/scenario/shrink.h"

namespace weir::props {
namespace {

using testing::HasSubstr;

template <typename Read>
std::string refusal(Read read) {
  try {
    read();
  } catch (const BadScenario& error) {
    return error.what();
  }
  return "it was accepted";
}

std::string refusal_of(const std::string& text) {
  return refusal([&] { from_text(text); });
}

std::string with_step(const std::string& step) {
  return R"({"version": 1, "connections": [{"acceptor": {"tasks": [{"steps": [{}, )" + step +
         "]}]}}]}";
}

TEST(ScenarioFile, VersionOneIsReadAsItAlwaysWas) {
  const Scenario expected{
      .seed = 7,
      .first_sequence = 65530,
      .iwarp = true,
      .connections = {{
          Route::kBToA,
          3,
          false,
          true,
          9000,
          true,
          {101,
           0,
           8,
           128,
           16,
           {{{{Action::kSend, 33, 20, 3, 0, 0, false, true},
              {Action::kDrain, 1, 1, 1, 5000, 1, false, false}}}},
           Ending::kClose},
          {0,
           77,
           128,
           9,
           128,
           {{{{Action::kPeek, 1, 1, 1, 0, 0, true, false},
              {Action::kReceiveToEnd, 64, 1, 1, 0, 0, false, false}}}},
           Ending::kIdle},
      }},
      .fatal = {Blow::kLinkDown, true, 900, 50, 0},
      .adversity = {.lose_packet = 20, .preempt_task = 100},
      .a = {32, 828, 0, 2, {16384, 32768, 65536, 100'000, 1'000'000}},
      .b = {32768, 0, 8192, 0},
  };
  const Scenario read = load("props/scenario/version_1.json");
  EXPECT_TRUE(read == expected) << to_text(read);
}

TEST(ScenarioFile, GeneratedScenariosAreInRangeAndSurviveSaving) {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    const Scenario scenario = generate(Family::kAny, seed);
    ASSERT_TRUE(from_text(to_text(scenario, "a note")) == scenario) << to_text(scenario);
  }
}

TEST(ScenarioFile, AnEditorsHabitsChangeNothing) {
  const Scenario clean = from_text(R"({"version":1,"fatal":{"kind":"kill"}})");
  EXPECT_EQ(clean.fatal.kind, Blow::kKill);
  EXPECT_TRUE(from_text("\xEF\xBB\xBF{\r\n\t\"fatal\": {\"kind\": \"KILL\"}, // Why not.\r\n\r\n"
                        "\"version\": 1}\r\n") == clean);
}

TEST(ScenarioFile, ABadValueIsRefusedWithItsPlaceAndRange) {
  EXPECT_EQ(refusal_of(with_step(R"({"pieces": 17})")),
            "connections[0].acceptor.tasks[0].steps[1].pieces is 17; it must be a whole number "
            "from 1 to 16");
  for (const char* value : {"-1", "1.5", "\"8\"", "null", "4294967297", "1e99"}) {
    EXPECT_THAT(refusal_of(with_step(std::string(R"({"times": )") + value + "}")),
                HasSubstr("steps[1].times is "));
  }
  EXPECT_THAT(refusal_of(with_step(R"({"action": "fly"})")), HasSubstr("one of send, receive"));
  EXPECT_THAT(refusal_of(with_step(R"({"vary": 1})")), HasSubstr("vary is 1; it must be true or"));
  EXPECT_THAT(refusal_of(with_step("3")), HasSubstr("steps[1] is 3; it must be an object"));
}

TEST(ScenarioFile, AnUnknownOrRepeatedFieldIsNamed) {
  EXPECT_THAT(refusal_of(with_step(R"({"byte": 1})")), HasSubstr("steps[1] has no field \"byte\""));
  EXPECT_EQ(refusal_of(R"({"version": 1, "seed": 1, "seed": 2})"), "\"seed\" is given twice");
}

TEST(ScenarioFile, ANewerVersionIsRefusedBeforeItsFields) {
  EXPECT_EQ(refusal_of(R"({"novelty": 1, "version": 2})"),
            "version is 2, and this weir reads up to 1; use a newer weir");
  EXPECT_THAT(refusal_of("{}"), HasSubstr("no field \"version\""));
}

TEST(ScenarioFile, DamageIsRefusedWithItsLine) {
  EXPECT_THAT(refusal_of("{\n\"version\": 1,\n\"seed\": "), HasSubstr("line 3"));
  EXPECT_THAT(refusal_of(""), HasSubstr("not JSON"));
}

TEST(ScenarioFile, WhatIsTooDeepOrTooLongIsRefused) {
  EXPECT_EQ(refusal_of(R"({"connections": )" + std::string(500'000, '[')),
            "\"connections\" is nested more deeply than any scenario");
  std::string many = R"({"version": 1, "connections": [{})";
  for (int i = 0; i < 16; ++i) many += ",{}";
  EXPECT_THAT(refusal_of(many + "]}"), HasSubstr("it must be a list of at most 16"));
  for (int i = 0; i < 100'000; ++i) many += ",{}";
  EXPECT_EQ(refusal_of(many + "]}"), "\"connections\" has too many items");
}

TEST(ScenarioFile, WhatIsNoSmallFileIsRefusedByName) {
  EXPECT_THAT(refusal([] { load("/dev/zero"); }), HasSubstr("/dev/zero: it is larger than 1 MiB"));
  EXPECT_THAT(refusal([] { load("absent.json"); }), HasSubstr("absent.json: No such file"));
  EXPECT_THAT(refusal([] { load("."); }), HasSubstr("Is a directory"));
}

TEST(Shrink, LeavesOnlyWhatTheFailureNeeds) {
  const auto sends_ten_bytes = [](const Scenario& scenario) {
    return std::ranges::any_of(scenario.connections, [](const Connection& connection) {
      return std::ranges::any_of(connection.connector.tasks, [](const Task& task) {
        return std::ranges::any_of(task.steps, [](const Step& step) {
          return step.action == Action::kSend && step.bytes >= 10;
        });
      });
    });
  };
  const Scenario least{
      .connections = {{.connector = {.tasks = {{{{.action = Action::kSend, .bytes = 10}}}}}}}};

  int shrunk = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const Scenario scenario = generate(Family::kAny, seed);
    if (!sends_ten_bytes(scenario)) continue;
    EXPECT_EQ(to_text(shrink(scenario, sends_ten_bytes)), to_text(least));
    ++shrunk;
  }
  EXPECT_GT(shrunk, 5);
}

}  // namespace
}  // namespace weir::props
