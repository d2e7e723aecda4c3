// How a subcommand declares its arguments and its action. CLI11 does the parsing. It is slow to
// compile and to lint, so only command.cc includes it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace weir::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;

// One line that names a mistake on the command line, and its cure.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A handle to an option or a positional argument.
class Argument {
 public:
  explicit Argument(CLI::Option* option) : option_(option) {}

  Argument required();
  Argument group(const std::string& heading);  // In the help.
  Argument repeated();                         // Every use is stored, not only the last.
  Argument list();                             // Likewise, and "a,b" is two uses.

  [[nodiscard]] bool was_given() const;

 private:
  CLI::Option* option_;
};

// A handle to `weir` or one of its subcommands. It is valid until the action has returned.
class Command {
 public:
  // Takes what was typed. Its std::invalid_argument becomes a UsageError that names the argument.
  using Store = std::function<void(const std::string& text)>;
  using Action = std::function<int()>;  // Returns the exit status.

  // Lets `declare` fill in the top command, parses `words`, and runs the action that they choose.
  static int run(std::span<const char* const> words, void (*declare)(Command weir));

  // One that is given no action requires a subcommand of its own.
  [[nodiscard]] Command subcommand(const std::string& name, const std::string& summary) const;
  void describe(const std::string& summary) const;
  void examples(const std::string& text) const;

  // A new T for arguments to be stored in. It outlives the action.
  template <typename T>
  [[nodiscard]] T& make() const {
    const auto object = std::make_shared<T>();
    keep(object);
    return *object;
  }

  Argument flag(const std::string& names, bool& target, const std::string& help) const;
  Argument flag(const std::string& names, const Store& store, const std::string& help) const;
  Argument option(const std::string& name, const std::string& value_name, const Store& store,
                  const std::string& help) const;
  Argument positional(const std::string& name, std::string& target, const std::string& help) const;
  Argument positional(const std::string& name, const Store& store, const std::string& help) const;

  // Notes a file that the command reads or writes, so that no other output is written over it.
  void claim_file(const std::string& path) const;
  [[nodiscard]] const std::vector<std::string>& claimed_files() const;

  void offer_json() const;
  [[nodiscard]] bool wants_json() const;

  void action(Action action) const;

  // Instead of action(), for a command whose options are followed by a program to start.
  void action_on_program(std::function<int(std::vector<std::string> words)> action) const;

 private:
  struct Parse;

  Command(CLI::App* app, Parse* parse) : app_(app), parse_(parse) {}
  void keep(std::shared_ptr<void> object) const;

  CLI::App* app_;
  Parse* parse_;
};

}  // namespace weir::cli
