#include "tools/cli/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <map>

#include "tools/cli/files.h"
#include "tools/cli/version.h"

namespace weir::cli {
namespace {

Command::Store blaming(const std::string& name, const Command::Store& store) {
  return [name, store](const std::string& text) {
    try {
      store(text);
    } catch (const std::invalid_argument& error) {
      throw UsageError(name + ": " + error.what());
    }
  };
}

// As much of "weir sim copy" as was typed.
std::string typed_command(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return chosen.empty() ? app.get_name() : app.get_name() + ' ' + typed_command(*chosen.front());
}

const CLI::App* innermost(const CLI::App* app) {
  while (!app->get_subcommands().empty()) app = app->get_subcommands().front();
  return app;
}

[[noreturn]] void refuse(const CLI::App& weir, const std::string& mistake) {
  throw UsageError(fmt::format("{}; see '{} --help'", mistake, typed_command(weir)));
}

// Other complaints follow from such a word, and CLI11 would make them first.
void refuse_unknown_words(const CLI::App& weir) {
  std::vector<std::string> unknown = weir.remaining(/*recurse=*/true);
  std::erase(unknown, "--");
  const CLI::App* const command = innermost(&weir);
  if (unknown.empty() || command->get_prefix_command()) return;
  if (unknown[0].starts_with('-')) refuse(weir, "there is no option " + unknown[0]);
  if (command->get_subcommands({}).empty()) refuse(weir, "there is no use for " + unknown[0]);
  refuse(weir, "there is no subcommand " + unknown[0]);
}

// An option of `weir` itself may stand before a subcommand that has it too. Another would drop its
// value in silence.
void refuse_unused_values(const CLI::App& weir) {
  for (const CLI::Option* const option : weir.parse_order()) {
    const std::string name = option->get_name();
    if (option->get_expected_min() > 0 && innermost(&weir)->get_option_no_throw(name) == nullptr) {
      refuse(weir, "there is no option " + name);
    }
  }
}

// CLI11 says "--seed: 1 required N missing".
std::string in_plain_words(const std::string& complaint) {
  const std::size_t cut = complaint.find(": 1 required ");
  return cut == std::string::npos ? complaint : complaint.substr(0, cut) + " needs a value";
}

// CLI11's usage line does not show that a program follows the options.
std::string with_program(const CLI::App& weir, std::string help) {
  const std::size_t place = help.find("[OPTIONS]\n");
  if (innermost(&weir)->get_prefix_command() && place != std::string::npos) {
    help.insert(help.find('\n', place), " -- COMMAND [ARGS]");
  }
  return help;
}

// A closed pipe or a file-size limit then fails the write, which is reported and cleaned up.
void survive_failed_writes() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

int answer(const std::string& text) {
  survive_failed_writes();
  print(text);
  return 0;
}

}  // namespace

Argument Argument::required() { return Argument(option_->required()); }
Argument Argument::group(const std::string& heading) { return Argument(option_->group(heading)); }

Argument Argument::repeated() {
  return Argument(option_->multi_option_policy(CLI::MultiOptionPolicy::TakeAll));
}

Argument Argument::list() { return Argument(option_->delimiter(',')).repeated(); }
bool Argument::was_given() const { return option_->count() > 0; }

struct Command::Parse {
  std::span<const char* const> words;
  std::span<const char* const> program;  // What was typed from "--" on, if it is a program's.
  bool json = false;
  std::vector<std::string> files{};
  std::map<const CLI::App*, Action> actions{};
  std::vector<std::shared_ptr<void>> objects{};
};

int Command::run(std::span<const char* const> words, void (*declare)(Command weir)) {
  Parse parse{.words = words, .program = {}};
  CLI::App weir("", "weir");
  weir.get_formatter()->column_width(28);
  weir.set_version_flag("--version", std::string("weir ") + kVersion, "Print the version and exit");
  declare(Command(&weir, &parse));
  try {
    weir.parse(static_cast<int>(words.size() - parse.program.size()), words.data());
  } catch (const CLI::CallForVersion& version) {
    return answer(std::string(version.what()) + '\n');
  } catch (const CLI::CallForHelp& call) {
    std::ostringstream help;
    weir.exit(call, help);
    return answer(with_program(weir, help.str()));
  } catch (const CLI::ParseError& error) {
    refuse_unknown_words(weir);
    refuse(weir, in_plain_words(error.what()));
  } catch (const UsageError&) {
    refuse_unknown_words(weir);
    throw;
  }
  refuse_unused_values(weir);
  return parse.actions.at(innermost(&weir))();
}

Command Command::subcommand(const std::string& name, const std::string& summary) const {
  // It would inherit its parent's examples.
  return {app_->add_subcommand(name, summary)->footer("")->require_subcommand(1), parse_};
}

void Command::describe(const std::string& summary) const { app_->description(summary); }
void Command::examples(const std::string& text) const { app_->footer("Examples:\n" + text); }

void Command::keep(std::shared_ptr<void> object) const {
  parse_->objects.push_back(std::move(object));
}

Argument Command::flag(const std::string& names, bool& target, const std::string& help) const {
  return Argument(app_->add_flag(names, target, help));
}

Argument Command::flag(const std::string& names, const Store& store,
                       const std::string& help) const {
  return Argument(app_->add_flag(names)->description(help)->each(blaming(names, store)));
}

Argument Command::option(const std::string& name, const std::string& value_name, const Store& store,
                         const std::string& help) const {
  const auto store_each = [blamed = blaming(name, store)](const CLI::results_t& texts) {
    std::ranges::for_each(texts, blamed);
    return true;
  };
  return Argument(app_->add_option(name, CLI::callback_t(store_each), help)
                      ->type_name(value_name)
                      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast));
}

Argument Command::positional(const std::string& name, std::string& target,
                             const std::string& help) const {
  return positional(
      name, [&target](const std::string& text) { target = text; }, help);
}

Argument Command::positional(const std::string& name, const Store& store,
                             const std::string& help) const {
  return option(name, "", store, help);
}

void Command::claim_file(const std::string& path) const { parse_->files.push_back(path); }
const std::vector<std::string>& Command::claimed_files() const { return parse_->files; }

void Command::offer_json() const { flag("--json", parse_->json, "Print the report as JSON"); }
bool Command::wants_json() const { return parse_->json; }

void Command::action(Action action) const {
  app_->require_subcommand(0, 1);
  parse_->actions[app_] = [action = std::move(action)] {
    survive_failed_writes();
    return action();
  };
}

// The program inherits how signals are handled, so they are left alone.
void Command::action_on_program(std::function<int(std::vector<std::string> words)> action) const {
  app_->require_subcommand(0, 1)->prefix_command();
  // CLI11 would read meanings into the program's arguments.
  const std::span all = parse_->words;
  if (all.size() > 1 && all[1] == app_->get_name()) {
    parse_->program = {std::ranges::find(all, std::string_view("--")), all.end()};
  }
  parse_->actions[app_] = [app = app_, tail = parse_->program, action = std::move(action)] {
    const std::string name = "weir " + app->get_name();
    std::vector<std::string> words = app->remaining();
    if (!words.empty() && words[0].starts_with('-')) {
      throw UsageError(fmt::format("there is no option {}; see '{} --help'", words[0], name));
    }
    // If the program has begun, the "--" is its own.
    words.insert(words.end(), tail.begin() + (words.empty() && !tail.empty()), tail.end());
    if (words.empty()) {
      throw UsageError(fmt::format("no command to run; write: {} [OPTIONS] -- COMMAND", name));
    }
    return action(std::move(words));
  };
}

}  // namespace weir::cli
