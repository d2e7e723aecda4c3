#include "tools/bench/harness/report.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace weir::bench {
namespace {

using testing::HasSubstr;

class ReportTest : public testing::Test {
 protected:
  ReportTest() {
    section_.rounds.take(
        3, {contender("weir", {9000, 1000, 8000}), contender("peer", {2000, 4000, 500})});
  }

  Contender contender(const std::string& name, std::vector<double> rates) {
    return {name, [this, name, rates, round = std::size_t{0}]() mutable {
              order_ += name[0];
              return Figures{{"rate", rates.at(round++)}};
            }};
  }

  std::string order_;
  Section section_{"Title", {"peer"}, {{"rate", "thousands", 1e-3, 1}, {"absent", "none"}}};
};

TEST_F(ReportTest, ContendersTakeTurnsToGoFirst) { EXPECT_EQ(order_, "wppwwp"); }

TEST_F(ReportTest, TextHasMediansSpreadsAndTheirRatio) {
  EXPECT_THAT(as_text({"Native", {section_}}),
              HasSubstr("| thousands | 8.0 (1.0 to 9.0) | 2.0 (0.5 to 4.0) | 4.00 "));
}

TEST_F(ReportTest, JsonBeginsWithTheRatios) {
  EXPECT_THAT(as_json({"Native", {section_}}),
              HasSubstr("\n  \"ratio_to_peer\": {\n    \"rate\": 4.0\n  },"));
}

TEST_F(ReportTest, AnExcessIsTakenRoundByRound) {
  section_.rounds.derive("more", "rate", "peer", std::minus());
  EXPECT_EQ(section_.rounds.median("weir", "more"), 7000);
  EXPECT_FALSE(section_.rounds.spread("peer", "more"));
}

}  // namespace
}  // namespace weir::bench
