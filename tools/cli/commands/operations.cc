// `weir run`, `weir stat` and `weir doctor`: for whoever operates a host.
#include "core/settings/settings.h"
#include "core/settings/units.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/doctor.h"
#include "tools/cli/files.h"
#include "tools/cli/options.h"
#include "tools/cli/run.h"
#include "tools/cli/stat.h"

namespace weir::cli {
namespace {

constexpr const char* kRunExamples = R"(  weir run -- redis-server --port 6379
  weir run --require-rdma -- curl http://192.0.2.1/
  weir run --only 6379,192.0.2.0/24 --except 22 --log 1 -- ./server

RULES are ports and subnets of the listening end: 6379, 8000-8100, 192.0.2.0/24, 192.0.2.1:6379 or
[2001:db8::/32]:80. Each flag sets a variable that the preload reads: --require-rdma is
WEIR_REQUIRE_RDMA=1, --only is WEIR_ONLY, and so on. The exit status is the command's.)";

constexpr const char* kStatExamples = R"(  weir stat
  weir stat --json | jq '.connections[] | select(.path == "tcp") | .reason'

It lists your own programs that use the preload, libweir-rsocket or the C++ API. Root sees all.)";

constexpr const char* kDoctorExamples = R"(  weir doctor
  sudo -u redis weir doctor --json     With that user's permissions

It sends only to this host's own addresses. The exit status is 0 if RDMA works, and 1 if not.)";

void add_variable(Command command, const settings::Variable& variable, RunCommand& run) {
  const bool is_switch = variable.value_name == nullptr;
  const auto store = [&variable, &run, is_switch](const std::string& text) {
    settings::Settings scratch;
    variable.apply(units::trim(text), scratch);
    std::string& value = run.variables[variable.name];
    value = variable.holds_rules && !value.empty() ? value + ',' + text : text;
    if (is_switch && text == "true") value = "1";
  };
  add_setting(command, variable, store).repeated();
}

}  // namespace

void add_run(Command weir) {
  const Command command = weir.subcommand("run", "Run -- COMMAND with its TCP sockets on RDMA");
  command.examples(kRunExamples);
  auto& run = command.make<RunCommand>();
  for (const settings::Variable& variable : settings::variables()) {
    add_variable(command, variable, run);
  }
  command.action_on_program([&run](std::vector<std::string> words) {
    run.words = std::move(words);
    return run_program(run);
  });
}

void add_stat(Command weir) {
  const Command command =
      weir.subcommand("stat", "List running programs' sockets, and the path of each");
  command.examples(kStatExamples);
  command.offer_json();
  command.action([command] {
    const std::vector<status::Line> sockets = status::list_sockets();
    print(command.wants_json() ? as_json(sockets) : as_text(sockets));
    return 0;
  });
}

void add_doctor(Command weir) {
  const Command command =
      weir.subcommand("doctor", "Check this host's RDMA, and say how to fix it");
  command.examples(kDoctorExamples);
  command.offer_json();
  command.action([command] {
    const Diagnosis diagnosis = diagnose(survey_this_host());
    print(command.wants_json() ? as_json(diagnosis) : as_text(diagnosis));
    return diagnosis.is_ready() ? 0 : kFailed;
  });
}

}  // namespace weir::cli
