#include "sim/profile.h"

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "sim/profile_keys.h"

namespace weir::sim {
namespace {

template <typename Call>
std::string refusal_of(Call call) {
  try {
    call();
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "accepted";
}

std::string refusal(const std::string& text) {
  return refusal_of([&] { Profile::parse(text, "mine.json"); });
}

std::string with_version(const std::string& members) {
  return R"({"version": 2, )" + members + "}";
}

TEST(Profile, FiveAreBuiltInAndEachSetsEveryParameter) {
  EXPECT_EQ(Profile::names(),
            (std::vector<std::string_view>{"connectx-2", "connectx-3", "connectx-5", "connectx-6",
                                           "connectx-7"}));
  for (const std::string_view name : Profile::names()) {
    const std::string path = "sim/profiles/" + std::string(name) + ".json";
    const std::string text = Profile::named(name).to_json();
    EXPECT_EQ(Profile::load(path).to_json(), text);
    EXPECT_EQ(Profile::parse(text, "copy.json").to_json(), text);
  }
  EXPECT_EQ(Profile().name, "connectx-7");
  EXPECT_EQ(Profile::load("ConnectX-3").driver.blueflame, BlueFlame::kMlx4);
}

// The file is never changed: every later Weir must read it.
TEST(Profile, ReadsVersionOne) {
  const Profile profile = Profile::load("sim/testdata/profile_version_1.json");
  EXPECT_EQ(profile.name, "version one");
  EXPECT_EQ(profile.adapter.clock_period, 2500U);
  EXPECT_EQ(profile.pcie.lanes, 8U);
  EXPECT_EQ(profile.pcie.overhead_millipercent, 46'700U);
  EXPECT_EQ(profile.link.megabits, 32'000U);
  EXPECT_EQ(profile.driver.blueflame, BlueFlame::kMlx4);
  EXPECT_EQ(profile.cpu.copy_megabytes, 20'000U);
  EXPECT_EQ(profile.firmware.command, Profile().firmware.command);
  EXPECT_EQ(Profile::parse(profile.to_json(), "copy.json").to_json(), profile.to_json());

  // Its timers are those that Weir printed into every profile.
  EXPECT_EQ(profile.retry.ack_timeout, 0U);
  EXPECT_EQ(profile.retry.tries, 0U);
  EXPECT_EQ(profile.retry.rnr_delay, 0U);
  EXPECT_EQ(profile.retry.early_resend, 262 * kMicrosecond);
}

TEST(Profile, KeepsTheTimersThatTheAuthorOfAVersionOneFileChose) {
  const std::string old = R"({"version": 1, "retry": {"first_ack_timeout_ns": 5e4,
      "longest_ack_timeout_ns": {"value": 1e9, "standing": "measured"}, "count": 0,
      "rnr_delay_ns": 1e4}})";
  const std::string same = with_version(R"("retry": {"early_resend_ns": 5e4,
      "ack_timeout_ns": {"value": 1e9, "standing": "measured"}, "tries": 1, "rnr_delay_ns": 1e4})");
  EXPECT_EQ(Profile::parse(old, "x").to_json(), Profile::parse(same, "x").to_json());
  EXPECT_EQ(refusal(R"({"version": 1, "retry": {"count": 8}})"),
            "mine.json: retry.count is 8; it must be a whole number from 0 to 7");
}

TEST(Profile, EachKeyHasAFieldOfItsOwnThatHoldsItsWholeRange) {
  for (const Parameter& changed : parameters()) {
    for (const double value : {changed.least, changed.most}) {
      Profile profile;
      changed.set(profile, value);
      for (const Parameter& other : parameters()) {
        EXPECT_EQ(other.get(profile), &other == &changed ? value : other.get(Profile()))
            << changed.key << ' ' << other.key;
      }
    }
  }
}

TEST(Profile, WhatIsLeftOutIsTheDefaultAndAnEstimate) {
  const Profile profile =
      Profile::parse(with_version(R"("link": {"rate_gbps": 400})"), "a/fast.json");
  EXPECT_EQ(profile.name, "fast");
  EXPECT_EQ(profile.link.megabits, 400'000U);
  EXPECT_EQ(profile.link.mtu_bytes, Profile().link.mtu_bytes);
  EXPECT_EQ(profile.standings, std::vector(parameters().size(), Standing::kEstimated));
}

TEST(Profile, TakesAFileAsPeopleSaveIt) {
  const std::string clean = with_version(
      R"("pcie": {"lanes": {"value": 8, "standing": "measured"}}, "driver": {"blueflame": "mlx4"})");
  const std::string typed =
      "\xef\xbb\xbf{\r\n\r\n // Mine.\r\n\"Driver\": {\"BlueFlame\": \" MLX4\"},\r\n"
      "\"PCIe\": {\"Lanes\": {\"Standing\": \"Measured\", \"Value\": 8.0}}, \"Version\": 1}\r\n";
  EXPECT_EQ(Profile::parse(typed, "x").to_json(), Profile::parse(clean, "x").to_json());
}

TEST(Profile, ARefusalNamesTheFileTheKeyAndWhatIsAllowed) {
  const auto expect = [](const std::string& members, const std::string& message) {
    EXPECT_EQ(refusal(with_version(members)), "mine.json: " + message);
  };
  expect(
      R"("lnk": {})",
      R"(unknown key "lnk"; the keys there are version, name, description, adapter, pcie, link, )"
      "retry, firmware, driver, cpu");
  expect(R"("link": {"mtu": 1024})",
         R"(unknown key "mtu" in link; the keys there are rate_gbps, mtu_bytes, header_bytes, )"
         "overhead_percent, latency_ns");
  expect(R"("link": {"mtu_bytes": {"valu": 1}})",
         R"(unknown key "valu" in link.mtu_bytes; the keys there are value, standing)");
  expect(R"("link": {"mtu_bytes": 1500})",
         "link.mtu_bytes is 1500; it must be a power of two from 256 to 4096");
  expect(R"("link": {"rate_gbps": "fast"})",
         R"(link.rate_gbps is "fast"; it must be a number from 1 to 3200)");
  expect(R"("pcie": {"generation": 2.5})",
         "pcie.generation is 2.5; it must be a whole number from 1 to 5");
  expect(R"("cpu": {"poll_ns": -1})", "cpu.poll_ns is -1; it must be a number from 1 to 100000");
  expect(R"("driver": {"blueflame": true})",
         R"(driver.blueflame is true; it must be "off", "mlx4" or "mlx5")");
  expect(R"("driver": {"perftest_inlines": 1})",
         "driver.perftest_inlines is 1; it must be true or false");
  expect(R"("cpu": {"poll_ns": {"value": 5, "standing": "guess"}})",
         R"(cpu.poll_ns.standing is "guess"; it must be "measured", "fitted" or "estimated")");
  expect(R"("retry": {"tries": {}})",
         R"(retry.tries has no "value"; give a whole number from 0 to 8)");
  expect(R"("cpu": [])", "cpu is []; it must be an object of parameters");
  expect(R"("name": 7)", "name is 7; it must be a string");
  expect(R"("cpu": {}, "CPU": {})", R"(the key "CPU" comes twice; keep one)");
  expect(R"("adapter": {"window_packets": 4})",
         "adapter.packets_per_ack is 16; it must be at most adapter.window_packets, 4");
}

TEST(Profile, ANewerVersionIsRefusedBeforeItsKeysAre) {
  EXPECT_EQ(refusal(R"({"future": 1, "version": 3})"),
            "mine.json: version is 3, but this Weir reads only up to version 2; use a newer Weir");
  EXPECT_EQ(refusal("{}"), R"(mine.json: the key "version" is missing; add "version": 2)");
  EXPECT_EQ(refusal(R"({"version": "1"})"),
            R"(mine.json: version is "1"; it must be a whole number from 1 to 2)");
}

TEST(Profile, RefusesWhatIsNoProfile) {
  for (const char* text : {"", "{", "{\"version\": 1e999}", "\xff\xfe{"}) {
    EXPECT_TRUE(refusal(text).starts_with("mine.json: it is not JSON in UTF-8: ")) << text;
  }
  EXPECT_TRUE(refusal("[]").starts_with("mine.json: a profile is a JSON object"));
  EXPECT_TRUE(refusal(std::string(500'000, '[')).starts_with("mine.json: it nests more than 8"));
  EXPECT_EQ(refusal_of([] { Profile::load("/dev/zero"); }),
            "/dev/zero: it is larger than 1 MiB, the limit for a profile");
  EXPECT_EQ(
      refusal_of([] { Profile::load("connectx-4"); }),
      "no adapter profile is named 'connectx-4', nor can such a file be read (No such file or "
      "directory); use connectx-2, connectx-3, connectx-5, connectx-6, connectx-7, or a JSON "
      "file");

  std::string many = "[{}";
  while (many.size() < 1'000'000) many += ",{}";
  EXPECT_EQ(refusal(many + "]"), "mine.json: it has far more values than a profile has keys");
}

}  // namespace
}  // namespace weir::sim
