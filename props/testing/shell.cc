#include "props/testing/shell.h"

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

namespace weir::tests {
namespace {

namespace fs = std::filesystem;

std::string contents_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace

ShellTest::ShellTest()
    : root_(fs::path(testing::TempDir()) / ("shell_test." + std::to_string(getpid()))) {
  fs::create_directories(root_ / "work");
}

ShellTest::~ShellTest() { fs::remove_all(root_); }

void ShellTest::export_path(const std::string& variable, const fs::path& file) {
  environment_.push_back(variable + "=" + fs::absolute(file).string());
}

void ShellTest::add_to_path(const fs::path& folder) {
  path_ = fs::absolute(folder).string() + ":" + path_;
}

ShellTest::Printed ShellTest::shell(const std::string& script) const {
  // The output goes to files with names, as a user's would.
  std::ofstream(root_ / "script") << "PATH=$1$PATH; shift; exec >../stdout 2>../stderr\n"
                                  << script << '\n';
  os::Command command{"env", "--chdir", root_ / "work"};
  command.insert(command.end(), environment_.begin(), environment_.end());
  command.insert(command.end(), {"bash", root_ / "script", path_});
  const int status = os::Child(command, {.in = os::Streams::kNull}).wait();
  return {WEXITSTATUS(status), contents_of(root_ / "stdout"), contents_of(root_ / "stderr")};
}

std::string ShellTest::succeeds(const std::string& script) const {
  const Printed printed = shell("set -e -o pipefail\n" + script);
  EXPECT_EQ(printed.status, 0) << script << '\n' << printed.out << printed.err;
  return printed.out;
}

}  // namespace weir::tests
