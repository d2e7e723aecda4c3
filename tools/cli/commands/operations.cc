// `weir run`, `weir key`, `weir stat` and `weir doctor`: for whoever operates a host.
#include <fmt/core.h>

#include "core/settings/log.h"
#include "core/settings/settings.h"
#include "core/settings/units.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/doctor.h"
#include "tools/cli/files.h"
#include "tools/cli/key.h"
#include "tools/cli/options.h"
#include "tools/cli/run.h"
#include "tools/cli/stat.h"

namespace weir::cli {
namespace {

constexpr const char* kRunExamples = R"(  weir run -- redis-server --port 6379
  weir run --only 6379,192.0.2.0/24 --except 22 --log 1 -- ./server
  weir run --require-rdma -- curl http://192.0.2.1/

Every connection is the kernel's TCP. A busy one between two programs under Weir moves its bytes to
a bypass: shared memory on one host, or RDMA between hosts that hold the same key (see 'weir key').
'weir stat' shows each one's path. --require-rdma uses no TCP and no key, and can talk to rsockets.

RULES are ports and subnets of the listening end: 6379, 8000-8100, 192.0.2.0/24, 192.0.2.1:6379 or
[2001:db8::/32]:80. Each flag sets a variable that the preload reads: --key-file is WEIR_KEY_FILE,
--only is WEIR_ONLY, and so on. The exit status is the command's.)";

constexpr const char* kKeyExamples =
    R"(  weir key                        For this user, in ~/.config/weir/key
  sudo weir key /etc/weir/key     For this host's services
  weir key - | store-secret       To standard output

Two hosts open a bypass by RDMA only if they hold the same key. Shared memory needs none.)";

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
  const Command command =
      weir.subcommand("run", "Run -- COMMAND with its busy connections on shared memory or RDMA");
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

void add_key(Command weir) {
  const Command command = weir.subcommand("key", "Make the key that hosts share for RDMA");
  command.examples(kKeyExamples);
  auto& key = command.make<KeyCommand>();
  const auto store = [&key](const std::string& path) {
    // An unset variable in a script must not come to mean the user's own key.
    if (path.empty()) throw std::invalid_argument("it is empty; give a path, or leave it out");
    key.path = path;
  };
  command.positional("FILE", store, "Where to write it (default ~/.config/weir/key)");
  command.flag("--force", key.replaces, "Replace a file that is there");
  command.action([&key] {
    print(make_key(key));
    return 0;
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
    for (const pid_t pid : status::list_other_versions()) {
      settings::warn(fmt::format(
          "process {} runs another version of Weir, and is not listed; restart it", pid));
    }
    return 0;
  });
}

void add_doctor(Command weir) {
  const Command command =
      weir.subcommand("doctor", "Check this host's RDMA and key, and say how to fix it");
  command.examples(kDoctorExamples);
  command.offer_json();
  command.action([command] {
    const Diagnosis diagnosis = diagnose(survey_this_host());
    print(command.wants_json() ? as_json(diagnosis) : as_text(diagnosis));
    return diagnosis.is_ready() ? 0 : kFailed;
  });
}

}  // namespace weir::cli
