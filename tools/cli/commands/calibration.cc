#include <optional>
#include <stdexcept>
#include <vector>

#include "tools/cli/commands/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/options.h"
#include "tools/cli/records.h"
#include "tools/cli/reports.h"
#include "tools/model/calibration/reports.h"
#include "tools/model/study/validation_page.h"

namespace weir::cli {
namespace {

constexpr const char* kProfileExamples = R"(  weir sim profile connectx-6 >mine.json
  weir sim perftest ib_write_lat --profile mine.json

Given a file, it checks it and prints it with every parameter filled in.)";

constexpr const char* kPerftestExamples = R"(  weir sim perftest ib_write_lat
  weir sim perftest ib_read_bw --profile connectx-3 --bytes 4k --json
  weir sim perftest ib_write_lat --bytes 8 --no-blueflame

The latency of a write or a send is half a round trip, and that of a read or an atomic a whole one.)";

constexpr const char* kValidateExamples = R"(  weir sim validate
  weir sim validate --profile connectx-7 --json
  weir sim validate --report validation.html

A file is compared with the measurements of the adapter that its "name" gives. The status is 1 if
an error is beyond its bound.)";

struct Perftest {
  calibration::Test test;
  sim::Profile profile;
  std::optional<std::uint32_t> bytes;
  bool no_blueflame = false;
  bool no_inline = false;
};

calibration::PerftestReport run(const Perftest& perftest) try {
  calibration::PerftestReport report{perftest.test, perftest.profile.name, {}, !perftest.bytes};
  report.test.blueflame = !perftest.no_blueflame;
  report.test.inline_data = !perftest.no_inline;
  for (const std::uint32_t bytes :
       perftest.bytes ? std::vector{*perftest.bytes} : report.test.sweep()) {
    report.figures.push_back(calibration::perftest(report.test, bytes, perftest.profile));
  }
  return report;
} catch (const std::invalid_argument& error) {
  throw UsageError(std::string("--bytes: ") + error.what());
}

calibration::Validation validate(const sim::Profile* only) try {
  return only != nullptr ? calibration::validate({*only}) : calibration::validate();
} catch (const std::invalid_argument& error) {
  throw UsageError(std::string("--profile: ") + error.what());
}

}  // namespace

void add_profile(Command sim) {
  const Command command = sim.subcommand("profile", "Print an adapter's parameters, to start from");
  command.examples(kProfileExamples);
  auto& profile = command.make<sim::Profile>();
  const auto store = [&profile](const std::string& text) {
    profile = sim::Profile::load(units::trim(text));
  };
  command.positional("NAME", store, profile_help());
  command.offer_json();  // It prints nothing else.
  command.action([&profile] {
    print(profile.to_json());
    return 0;
  });
}

void add_perftest(Command sim) {
  const Command command = sim.subcommand("perftest", "Run one of perftest's tests on the model");
  command.examples(kPerftestExamples);
  auto& perftest = command.make<Perftest>();
  const auto store_test = [&perftest](const std::string& text) {
    perftest.test = calibration::Test::named(units::trim(text));
  };
  command.positional("TEST", store_test, "ib_{write,send,read,atomic}_{lat,bw}").required();
  add_profile_option(command, perftest.profile);
  add_size<std::optional<std::uint32_t>, std::uint32_t>(
      command, "--bytes", perftest.bytes, {1, calibration::kMaxMessageBytes},
      "Of each message (default: each power of two from 2 to 8MiB)");
  command.flag("--no-blueflame", perftest.no_blueflame, "Let the adapter fetch every request");
  command.flag("--no-inline", perftest.no_inline, "Let the adapter fetch every payload");
  command.offer_json();
  const TraceOption& trace = TraceOption::add_to(command);
  const auto action = [command, &perftest] {
    print(render(run(perftest), command.wants_json()));
    return 0;
  };
  command.action([action, &trace] { return trace.around(action); });
}

void add_validate(Command sim) {
  const Command command =
      sim.subcommand("validate", "Compare the model with published measurements");
  command.examples(kValidateExamples);
  auto& profile = command.make<sim::Profile>();
  const Argument only =
      add_profile_option(command, profile, "Only this one (default: all that are built in)");
  command.offer_json();
  ReportOption& report = ReportOption::add_to(
      command, "Also write a page with the plots, or the first if it ends in .svg");
  const TraceOption& trace = TraceOption::add_to(command);
  const auto action = [command, only, &profile, &report] {
    report.open();
    const calibration::Validation validation = validate(only.was_given() ? &profile : nullptr);
    report.write([&] {
      return report.wants_picture() ? study::as_svg(validation) : study::as_html(validation);
    });
    print(render(validation, command.wants_json()));
    return validation.holds() ? 0 : kFailed;
  };
  command.action([action, &trace] { return trace.around(action); });
}

}  // namespace weir::cli
