#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "backends/linux/child.h"

namespace weir::tests {

// For tests of what a user meets: each types into a shell, in a folder of its own.
class ShellTest : public testing::Test {
 protected:
  using Printed = os::Printed;

  ShellTest();
  ~ShellTest() override;

  // Gives scripts a variable with the full path of one of the test's data files.
  void export_path(const std::string& variable, const std::filesystem::path& file);

  void add_to_path(const std::filesystem::path& folder);

  [[nodiscard]] Printed shell(const std::string& script) const;

  // Expects every command to succeed, and returns the standard output.
  std::string succeeds(const std::string& script) const;

 private:
  std::filesystem::path root_;
  os::Command environment_;  // NAME=VALUE
  std::string path_;
};

}  // namespace weir::tests
