#include "tools/model/study/study.h"

#include <gmock/gmock.h>

#include "props/testing/shell.h"
#include "tools/model/study/explain.h"
#include "tools/model/study/traffic.h"

namespace weir::study {
namespace {

using sim::Span;
using sim::Track;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

TEST(SendRing, IsSizedAsTheProvidersSizeIt) {
  const auto kibibytes = [](Provider provider) {
    return std::array{send_ring_bytes(provider, 384, 1, 0) >> 10,
                      send_ring_bytes(provider, 384, 2, 0) >> 10,
                      send_ring_bytes(provider, 384, 2, 64) >> 10};
  };
  EXPECT_THAT(kibibytes(Provider::kMlx4), ElementsAre(32, 32, 64));
  EXPECT_THAT(kibibytes(Provider::kMlx5Plain), ElementsAre(128, 128, 128));
  EXPECT_THAT(kibibytes(Provider::kMlx5Named), ElementsAre(32, 32, 64));
  EXPECT_THAT(kibibytes(Provider::kMlx5NamedWithAtomics), ElementsAre(32, 64, 64));
}

TEST(Traffic, LargeMessagesFillTheLink) {
  const sim::Profile profile;
  const double line_rate = profile.link.megabits * 1e6 / 8 * profile.link.mtu_bytes /
                           (profile.link.mtu_bytes + profile.link.header_bytes);
  EXPECT_NEAR(65536 * messages_per_second(messages(profile, 65536, Data::kByDma), 100) / line_rate,
              1, 0.03);
}

TEST(Traffic, LeavingInlineCostsADmaRead) {
  sim::Profile profile;
  const auto penalty = [&] {
    return latency_ns(messages(profile, 8, Data::kByDma)) -
           latency_ns(messages(profile, 8, Data::kInline));
  };
  const double before = penalty();
  profile.pcie.read_latency += 100 * sim::kNanosecond;
  EXPECT_NEAR(penalty() - before, 100, 1);
}

TEST(Traffic, LatencyFollowsALinkOfAnyLength) {
  sim::Profile profile;
  const double before = latency_ns(messages(profile, 8, Data::kInline));
  profile.link.latency += 5 * sim::kMillisecond;
  EXPECT_NEAR(latency_ns(messages(profile, 8, Data::kInline)) - before, 5e6, 20);
}

TEST(BlueFlame, GainsNothingWhereTheDriverHasItOff) {
  sim::Profile profile;
  profile.name = "plain";
  profile.driver.blueflame = sim::BlueFlame::kOff;
  const Figures figures = compare_blueflame(profile).figures[0];
  ASSERT_EQ(figures.texts("profile").back(), "plain");
  std::vector<double> changes = figures.values("latency_change");
  EXPECT_EQ(changes.back(), 0);
  changes.pop_back();
  EXPECT_THAT(changes, testing::Each(testing::Lt(-0.1)));
}

TEST(CriticalPath, FollowsWhatWasWaitedForAndNamesTheGaps) {
  const auto busy = Span::Kind::kBusy;
  const std::vector<Span> spans{
      {1, Track::kCpu, busy, "post", 10, 20, 7},    {1, Track::kCpu, busy, "beside", 20, 55, 7},
      {1, Track::kWire, busy, "packet", 20, 30, 7}, {1, Track::kWire, busy, "packet", 30, 50, 7},
      {0, Track::kCpu, busy, "poll", 45, 55},       {0, Track::kCpu, busy, "poll", 55, 60, 7}};
  EXPECT_THAT(critical_path(spans, 10, 60, 0),
              ElementsAre(FieldsAre(1, Track::kCpu, "post", 10, 1),
                          FieldsAre(1, Track::kWire, "packet", 30, 2),
                          FieldsAre(0, Track::kCpu, "waiting", 5, 1),
                          FieldsAre(0, Track::kCpu, "poll", 5, 1)));
}

TEST(Explain, LeadsFromTheSendersCpuOverTheWireAndLeavesLittleUnexplained) {
  for (const std::string_view name : sim::Profile::names()) {
    for (const std::uint32_t bytes : {1U, 4096U, 100'000U}) {
      const Explanation explanation = explain(sim::Profile::named(name), {}, bytes);
      SCOPED_TRACE(testing::Message() << name << ", " << bytes);
      sim::Picoseconds explained = 0;
      for (const Step& step : explanation.steps)
        explained += step.stage == "waiting" ? 0 : step.time;
      EXPECT_LE(explained, explanation.total);
      EXPECT_GT(explained, explanation.total * 9 / 10);
      // No byte may leave before the sender has paid for copying it.
      EXPECT_THAT(explanation.steps,
                  testing::Contains(FieldsAre(testing::Ne(Explanation::kReceiver), Track::kCpu,
                                              "copy", testing::_, testing::_)));
      EXPECT_EQ(explanation.steps.back().host, Explanation::kReceiver);
      EXPECT_THAT(explanation.steps, testing::Contains(testing::Field(&Step::track, Track::kWire)));
    }
  }
}

class Command : public tests::ShellTest {
 protected:
  Command() { export_path("WEIR", "tools/cli/weir"); }
};

TEST_F(Command, ExplainAddsUpToTheTotal) {
  EXPECT_EQ(succeeds("$WEIR sim explain --bytes 4k --json | jq '(.stages | map(.ns) | add) - "
                     ".total_ns | fabs < 1e-6'"),
            "true\n");
  EXPECT_THAT(succeeds("$WEIR sim explain"), testing::ContainsRegex("total .* 100.0%"));
}

TEST_F(Command, TheStudyGivesEveryComparisonAsDataAndAsPlots) {
  EXPECT_EQ(
      succeeds(R"($WEIR sim study --json --report study.html | jq -c '.comparisons | keys_unsorted'
      xmllint --xpath 'count(//figure/*[local-name()="svg"])' study.html)"),
      R"(["scatter","depth","types","inline","doorbells","blueflame"])"
      "\n11\n");
}

TEST_F(Command, AProfilesNameStaysTextInTheReport) {
  EXPECT_EQ(succeeds(R"sh($WEIR sim profile connectx-3 | jq '.name = "<script>`x`&amp;"' >p.json
      $WEIR sim study blueflame --profile p.json --report r.html >/dev/null
      xmllint --xpath 'count(//script)' r.html
      xmllint --xpath 'count(//body//*[text()="<script>`x`&amp;"])' r.html)sh"),
            "0\n3\n");
}

TEST_F(Command, ValidationIsAPageOrAPicture) {
  EXPECT_EQ(succeeds(R"(for file in v.html v.svg; do
        $WEIR sim validate --profile connectx-7 --report $file >/dev/null
        xmllint --xpath 'count(//*[local-name()="svg"])' $file
      done)"),
            "4\n1\n");
}

TEST_F(Command, AReportThatCannotBeMadeIsRefusedBeforeTheRun) {
  const Printed no_tool =
      shell("echo old >r.html; PATH=/nonexistent $WEIR sim study --report r.html");
  EXPECT_THAT(no_tool, FieldsAre(1, "", HasSubstr("gnuplot-nox")));
  EXPECT_EQ(succeeds("cat r.html"), "old\n");
  EXPECT_THAT(shell("$WEIR sim validate --report no/r.html"),
              FieldsAre(1, "", HasSubstr("'no/r.html'")));
}

TEST_F(Command, EverySimulatedRunTakesATrace) {
  for (const std::string words :
       {"sim copy in /dev/null", "bench --backend sim --size 64 --count 3", "sim explain",
        "sim perftest ib_read_lat --bytes 8"}) {
    EXPECT_EQ(succeeds("echo text >in; set -- " + words + R"(
        $WEIR "$@" --json >plain
        $WEIR "$@" --json --trace t.json | cmp plain
        jq '.traceEvents | any(.ph == "f")' t.json)"),
              "true\n")
        << words;
  }
}

TEST_F(Command, ATraceNeverOverwritesTheCommandsOwnFiles) {
  succeeds("echo precious >in; ln -s in link; $WEIR sim profile >p");
  for (const char* words :
       {"sim copy in out --trace link", "sim copy - out --trace in <in",
        "sim copy in out --trace ./out", "replay in --trace in",
        "sim explain --profile p --trace p", "sim validate --profile p --report p",
        "sim study --report out --trace out", "bench --backend verbs --trace in"}) {
    EXPECT_THAT(shell(std::string("$WEIR ") + words),
                FieldsAre(2, "", testing::ContainsRegex("--trace|--report")))
        << words;
  }
  EXPECT_EQ(shell("$WEIR replay missing --trace in").status, 1);
  EXPECT_EQ(succeeds("cat in"), "precious\n");
}

}  // namespace
}  // namespace weir::study
