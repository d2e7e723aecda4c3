// --trace and --report: the files that a simulated run can leave beside what it prints.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/command.h"
#include "tools/cli/files.h"

namespace weir::cli {

class TraceOption {
 public:
  static TraceOption& add_to(Command command);

  [[nodiscard]] bool was_given() const { return path_.has_value(); }

  // Calls `action`, and records every simulation that it makes, even if it throws. The trace may
  // not be one of `files`, or one that the command has claimed.
  int around(const Command::Action& action, const std::vector<std::string>& files = {}) const;

 private:
  explicit TraceOption(Command command) : command_(command) {}

  Command command_;
  std::optional<std::string> path_{};
};

class ReportOption {
 public:
  static ReportOption& add_to(Command command, const std::string& help);

  [[nodiscard]] bool wants_picture() const;  // Its name ends in .svg.

  // Throws now, before a long run, if the report could not be made afterwards.
  void open();
  void write(const std::function<std::string()>& render);  // If one was asked for.

 private:
  std::optional<Command> command_;
  std::optional<std::string> path_;
  std::unique_ptr<Output> output_;
};

}  // namespace weir::cli
