#include "tools/model/plot/plot.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <fstream>

#include "props/testing/shell.h"
#include "tools/model/plot/gnuplot.h"
#include "tools/model/plot/page.h"

namespace weir::plot {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

LinePlot plot_named(const std::string& name) {
  return {
      name, {name, Axis::Scale::kBytes}, {name, Axis::Scale::kLog}, {{name, {{64, 1}, {4096, 7}}}}};
}

BarChart chart_named(const std::string& name) { return {name, name, {name}, {{name, {42}}}}; }

class Plot : public tests::ShellTest {
 protected:
  // Asks an XML parser, which also refuses whatever is not well formed.
  std::string query(const std::string& document, const std::string& xpath) {
    const std::string path = testing::TempDir() + "/document.xml";
    std::ofstream(path) << document;
    export_path("FILE", path);
    return succeeds("xmllint --xpath '" + xpath + "' \"$FILE\"");
  }
};

TEST_F(Plot, MarksLogarithmicAxesInTheirUnits) {
  const std::string svg = to_svg(plot_named("latency"));
  for (const char* mark : {">64 B<", ">4 KiB<", ">2<", ">5<"}) EXPECT_THAT(svg, HasSubstr(mark));
}

TEST_F(Plot, WritesEachBarsValue) { EXPECT_THAT(to_svg(chart_named("bytes")), HasSubstr(">42<")); }

TEST_F(Plot, LeavesOutWhatAnAxisCannotShow) {
  LinePlot plot = plot_named("latency");
  const std::string clean = to_svg(plot);
  plot.series[0].points.insert(plot.series[0].points.end(), {{0, 1}, {1, NAN}, {INFINITY, 1}});
  EXPECT_EQ(to_svg(plot), clean);

  plot.series[0].points = {{0, 1}};
  EXPECT_THROW(to_svg(plot), std::invalid_argument);
  plot.series[0].points = {{3, 3}};
  EXPECT_NO_THROW(to_svg(plot));
}

TEST_F(Plot, NamesStayText) {
  for (const std::string name : {"</text><script>alert(1)</script>", "'; print `echo x`; '\"",
                                 "a_b^c {/Bold d} @e %s \\", "&amp; &#x41; ~0~ ]]> µs"}) {
    Page page(name);
    page.heading(name);
    page.paragraph(name);
    page.folded_table(name, {{name}, {{name}}});
    page.figure(plot_named(name));
    page.figure(chart_named(name));
    const std::string html = page.html();
    EXPECT_EQ(query(html, "string(//h1)"), name + '\n');
    EXPECT_EQ(query(html, "count(//*[local-name()=\"script\"])"), "0\n");
    // The heading and its link, a paragraph, a summary, two cells, and four texts in each figure.
    EXPECT_EQ(query(html, "count(//body//*[local-name()!=\"title\"][text()=//h1])"), "15\n")
        << name;
  }
}

TEST_F(Plot, ReplacesWhatXmlCannotHold) {
  const std::string svg = to_svg(plot_named(std::string("a\n\0\xff\uFFFFz", 8)));
  EXPECT_THAT(query(svg, "string(/)"), HasSubstr("a\uFFFD\uFFFD\uFFFD\uFFFDz"));
}

TEST_F(Plot, APageLoadsNothingElse) {
  Page page("report");
  page.figure(plot_named("latency"));
  EXPECT_EQ(
      query(page.html(), R"(count(//@src | //@*[local-name()="href"][not(starts-with(., "#"))]))"),
      "0\n");
  EXPECT_THAT(page.html(), Not(HasSubstr("<?xml")));
}

TEST_F(Plot, AMissingToolIsNamedWithItsPackage) {
  const std::string path = std::getenv("PATH");
  setenv("PATH", "/nonexistent", 1);
  EXPECT_THAT(require_gnuplot, ThrowsMessage<std::runtime_error>(HasSubstr("gnuplot-nox")));
  setenv("PATH", path.c_str(), 1);
  EXPECT_NO_THROW(require_gnuplot());
}

TEST_F(Plot, AFailureCarriesTheToolsComplaint) {
  EXPECT_THAT([] { run_gnuplot("plot nonsense\n"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("undefined variable")));
}

TEST(Table, SetsNumbersToTheRight) {
  EXPECT_EQ(as_text({{"verb", "µs"}, {{"send", "1.5"}, {"\x1b", "-10.25"}}}),
            "  verb      µs\n  send     1.5\n  \uFFFD     -10.25\n");
}

}  // namespace
}  // namespace weir::plot
