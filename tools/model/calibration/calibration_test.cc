#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "sim/profile_keys.h"
#include "tools/model/calibration/fit.h"
#include "tools/model/calibration/perftest.h"
#include "tools/model/calibration/validate.h"

namespace weir::calibration {
namespace {

using sim::Profile;
using sim::Span;
using Use = Measurement::Use;

double latency(const Test& test, std::uint32_t bytes, const Profile& profile) {
  return perftest(test, bytes, profile).latency_us;
}

double read_us(const Profile& profile) {
  return static_cast<double>(profile.pcie.read_latency) / sim::kMicrosecond;
}

Test test_named(const char* name) { return Test::named(name); }

// Inside a TEST, `Test` is GoogleTest's.
using Perftest = Test;

TEST(Validate, TheModelIsWithinItsBounds) {
  const Validation validation = validate();
  for (const Row& row : validation.rows) {
    EXPECT_TRUE(row.holds()) << row.measured.profile << ' ' << row.measured.test.name() << ' '
                             << row.measured.bytes << ": " << row.error();
  }
  ASSERT_EQ(validation.summaries.size(), 6U);
  for (const Summary& summary : validation.summaries) {
    SCOPED_TRACE(summary.profile);
    EXPECT_GT(summary.held_out_latency.rows, 0U);
    EXPECT_LE(summary.latency.median, 0.05);
    EXPECT_LE(summary.held_out_latency.median, 0.05);
    EXPECT_LE(summary.latency.worst, 0.15);
    EXPECT_LE(summary.small_bandwidth.worst, 0.20);
    EXPECT_LE(summary.large_bandwidth.worst,
              summary.profile == "connectx-2" || summary.profile == "all" ? 0.10 : 0.05);
  }
  EXPECT_TRUE(validation.holds());
}

TEST(Validate, AWrongParameterBreaksThem) {
  Profile slow_wire;
  slow_wire.link.megabits = 180'000;
  EXPECT_FALSE(validate({slow_wire}).holds());

  Profile far;  // No row is beyond 15%, but the median is beyond 5%.
  far.link.latency += 100 * sim::kNanosecond;
  const Validation validation = validate({far});
  EXPECT_TRUE(std::ranges::all_of(validation.rows, &Row::holds));
  EXPECT_FALSE(validation.holds());
}

TEST(Validate, RefusesAProfileWithNoMeasurements) {
  Profile profile;
  profile.name = "mine";
  EXPECT_THROW(validate({profile}), std::invalid_argument);
}

TEST(Measurements, KeepTheirSourcesAndAlternate) {
  std::vector<Use> uses;
  for (const Measurement& row : measurements()) {
    EXPECT_TRUE(row.source.starts_with("https://"));
    if (row.profile == "connectx-7" && row.test == test_named("ib_write_bw"))
      uses.push_back(row.use);
  }
  EXPECT_EQ(uses,
            (std::vector{Use::kFitted, Use::kHeldOut, Use::kFitted, Use::kHeldOut, Use::kFitted}));
  EXPECT_DOUBLE_EQ(measurements().back().value, 23.15e9);
}

// So the shipped values are the procedure's, and a change to the model must be fitted again.
TEST(Fit, LeavesEachBuiltInProfileAsItIs) {
  for (const std::string_view name : Profile::names()) {
    const Profile profile = Profile::named(name);
    EXPECT_EQ(fit(profile, measurements()).to_json(), profile.to_json());
  }
}

TEST(Fit, RefusesAProfileWithNoMeasurements) {
  Profile profile;
  profile.name = "mine";
  EXPECT_THROW(fit(profile, measurements()), std::invalid_argument);
}

TEST(Fit, FindsAParameterAgainAndNeverSeesAHeldOutRow) {
  const Profile truth = Profile::named("connectx-6");
  std::vector<Measurement> rows;
  for (Measurement row : measurements()) {
    if (row.profile != truth.name) continue;
    row.value = compare(row, truth).modeled * (row.use == Use::kFitted ? 1 : 3);
    rows.push_back(row);
  }
  Profile start = truth;
  start.link.latency *= 2;
  start.pcie.read_latency /= 2;
  const Profile found = fit(start, rows);
  EXPECT_NEAR(read_us(found), read_us(truth), 0.01);
  EXPECT_NEAR(static_cast<double>(found.link.latency), static_cast<double>(truth.link.latency),
              10 * sim::kNanosecond);
}

TEST(Perftest, BlueFlameAndInlineDataEachSaveOneReadOnMlx5) {
  const Profile profile;
  const double both = latency({}, 8, profile);
  EXPECT_NEAR(latency({.blueflame = false}, 8, profile) - both, read_us(profile), 0.05);
  EXPECT_NEAR(latency({.inline_data = false}, 8, profile) - both, read_us(profile), 0.05);
  EXPECT_NEAR(latency({.blueflame = false, .inline_data = false}, 8, profile) - both,
              2 * read_us(profile), 0.05);
}

TEST(Perftest, Mlx4UsesBlueFlameOnlyForInlineDataAndReads) {
  const Profile profile = Profile::named("connectx-3");
  EXPECT_TRUE(perftest({}, 220, profile).was_blueflame);
  EXPECT_FALSE(perftest({}, 221, profile).was_blueflame);
  EXPECT_TRUE(perftest(test_named("ib_read_lat"), 4096, profile).was_blueflame);
  EXPECT_FALSE(perftest(test_named("ib_atomic_lat"), 8, profile).was_blueflame);
  EXPECT_TRUE(perftest({}, 221, Profile()).was_blueflame);
}

TEST(Perftest, LatencyGrowsThreeTimesAsFastUpToTheMtu) {
  const Profile profile = Profile::named("connectx-2");
  const double below = (latency({}, 4096, profile) - latency({}, 2048, profile)) / 2048;
  const double beyond = (latency({}, 65536, profile) - latency({}, 32768, profile)) / 32768;
  EXPECT_NEAR(below / beyond, 2.8, 0.2);
}

TEST(Perftest, BandwidthIsThatOfTheSlowerOfLinkAndBus) {
  Profile profile;
  const Perftest test = test_named("ib_write_bw");
  EXPECT_NEAR(perftest(test, 1 << 20, profile).bytes_per_second, 25e9 * 1024 / 1106, 1e7);
  profile.pcie.generation = 3;
  EXPECT_NEAR(perftest(test, 1 << 20, profile).bytes_per_second,
              16 * 7.877e9 / 8 * 0.92 * 256 / 280, 1e8);
}

TEST(Perftest, RefusesWhatIsNoTest) {
  EXPECT_EQ(test_named("IB_Read_BW").name(), "ib_read_bw");
  EXPECT_THROW(test_named("ib_write"), std::invalid_argument);
  EXPECT_THROW(perftest(test_named("ib_atomic_lat"), 16, {}), std::invalid_argument);
  EXPECT_THROW(perftest({}, 0, {}), std::invalid_argument);
  EXPECT_THROW(perftest({}, kMaxMessageBytes + 1, {}), std::invalid_argument);
}

// From the first request's post to its poll, by spans that each start where one ends.
double chained_us(const std::vector<Span>& spans) {
  std::vector<Span> own;
  const sim::RequestTag first = std::ranges::find_if(spans, [](const Span& span) {
                                  return span.request != sim::kNoRequest;
                                })->request;
  std::ranges::copy_if(spans, std::back_inserter(own),
                       [&](const Span& span) { return span.request == first; });
  std::ranges::sort(own, {}, &Span::start);
  std::set<sim::Picoseconds> reached{own.front().start};
  for (const Span& span : own) {
    if (!reached.contains(span.start)) continue;
    reached.insert(span.end);
    if (std::string_view(span.stage) == "read CQE") {
      return static_cast<double>(span.end - own.front().start) / sim::kMicrosecond;
    }
  }
  return 0;
}

TEST(Spans, OfOneMessageAddUpToItsLatency) {
  for (const std::string_view name : Profile::names()) {
    for (const char* test : {"ib_read_lat", "ib_atomic_lat", "ib_send_lat"}) {
      SCOPED_TRACE(std::string(name) + ' ' + test);
      const Profile profile = Profile::named(name);
      std::vector<Span> spans;
      const double traced = perftest(test_named(test), 8, profile,
                                     {.span = [&](const Span& span) { spans.push_back(span); }})
                                .latency_us;
      EXPECT_EQ(traced, latency(test_named(test), 8, profile));
      EXPECT_NEAR(chained_us(spans), traced, 0.006);  // A send's round also posts a receive.
    }
  }
}

}  // namespace
}  // namespace weir::calibration
