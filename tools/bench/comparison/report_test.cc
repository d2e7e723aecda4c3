#include "tools/bench/comparison/report.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tools/bench/comparison/command.h"

namespace weir::comparison {
namespace {

using testing::HasSubstr;

class ReportTest : public testing::Test {
 protected:
  ReportTest() {
    section_.measure(3,
                     {contender("weir", {9000, 1000, 8000}), contender("peer", {2000, 4000, 500})});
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
  section_.add_excess("more", "rate", "peer");
  EXPECT_EQ(section_.spread("weir", "more").value_or(Spread{}).median, 7000);
  EXPECT_FALSE(section_.spread("peer", "more"));
}

TEST(Command, TakesWordsAsTheyAreAndReportsAFailure) {
  EXPECT_EQ(output_of("echo " + quoted("it's $HOME")), "it's $HOME\n");
  EXPECT_THROW(output_of("echo 1; exit 3"), std::runtime_error);
}

TEST(Command, OneThatIsNotFinishedIsEnded) {
  std::string process;
  {
    Command endless("sh -c 'echo $$ >$TEST_TMPDIR/pid; echo; exec sleep 1000'");
    endless.await_output();
    process = output_of("cat $TEST_TMPDIR/pid");
  }
  EXPECT_THROW(output_of("kill -0 " + process), std::runtime_error);
}

}  // namespace
}  // namespace weir::comparison
