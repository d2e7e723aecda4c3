#include "props/testing/shell.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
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
  preamble_ += "export " + variable + "='" + fs::absolute(file).string() + "'\n";
}

void ShellTest::add_to_path(const fs::path& folder) {
  preamble_ += "PATH='" + fs::absolute(folder).string() + "':$PATH\n";
}

ShellTest::Printed ShellTest::shell(const std::string& script) const {
  std::ofstream(root_ / "script") << preamble_ << "cd " << root_ / "work" << '\n'
                                  << "exec </dev/null >../stdout 2>../stderr\n"
                                  << script << '\n';
  const int status = std::system(("bash '" + (root_ / "script").string() + "'").c_str());
  return {WEXITSTATUS(status), contents_of(root_ / "stdout"), contents_of(root_ / "stderr")};
}

std::string ShellTest::succeeds(const std::string& script) const {
  const Printed printed = shell("set -e -o pipefail\n" + script);
  EXPECT_EQ(printed.status, 0) << script << '\n' << printed.out << printed.err;
  return printed.out;
}

}  // namespace weir::tests
