#include "tools/cli/run.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "core/settings/key.h"
#include "core/settings/log.h"
#include "core/settings/settings.h"
#include "tools/preload/reach.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;
constexpr const char* kLibrary = "libweir-preload.so";

// Last, because a sanitizer's library must come first.
void append_to(const char* variable, const std::string& item) {
  const char* const before = std::getenv(variable);
  if (before == nullptr || *before == '\0') {
    setenv(variable, item.c_str(), 1);
  } else if (fmt::format(":{}:", before).find(':' + item + ':') == std::string::npos) {
    setenv(variable, fmt::format("{}:{}", before, item).c_str(), 1);
  }
}

// The loader cuts LD_PRELOAD at spaces and colons, and its search path at colons and semicolons.
void add_preload(const fs::path& library) {
  const std::string& path = library.native();
  if (path.find_first_of(" :") == std::string::npos) return append_to("LD_PRELOAD", path);
  if (path.find_first_of(":;") != std::string::npos) {
    throw std::runtime_error(
        fmt::format("the loader cannot take the path {}; install Weir under one without a colon "
                    "or a semicolon",
                    path));
  }
  append_to("LD_LIBRARY_PATH", library.parent_path());
  append_to("LD_PRELOAD", kLibrary);
}

// Names each bad variable and takes it away, or every process of the program would name it again.
settings::Settings settle_variables() {
  settings::Settings chosen;
  for (const settings::Complaint& bad : settings::read_variables(std::getenv, chosen)) {
    settings::warn(bad.message);
    unsetenv(bad.source.c_str());
  }
  if (chosen.require_rdma) setenv("WEIR_REQUIRE_RDMA", "1", 1);
  if (chosen.has_bad_rules) setenv("WEIR_EXCEPT", "*", 1);
  if (chosen.bypass == settings::Settings::Bypass::kNever) setenv("WEIR_BYPASS", "never", 1);
  const settings::KeyFile key = settings::find_key(chosen.key_file, std::getenv);
  if (key.is_bad()) {
    settings::warn(key.complaint());
    setenv("WEIR_KEY_FILE", std::string(settings::Settings::kNoKeyFile).c_str(), 1);
  }
  // A server is likely to change its folder.
  if (key.secret && !chosen.key_file.empty()) {
    setenv("WEIR_KEY_FILE", fs::absolute(key.path).c_str(), 1);
  }
  if (chosen.log.find('/') != std::string::npos) {
    setenv("WEIR_LOG", fs::absolute(chosen.log).c_str(), 1);
  }
  return chosen;
}

}  // namespace

std::optional<fs::path> find_preload_library() {
  const fs::path above = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  for (const char* folder : {"lib", "preload"}) {
    if (fs::path path = above / folder / kLibrary; access(path.c_str(), R_OK) == 0) return path;
  }
  return std::nullopt;
}

int run_program(const RunCommand& command) {
  const std::optional<fs::path> library = find_preload_library();
  if (!library) {
    throw std::runtime_error(fmt::format(
        "cannot find {} in ../lib from this command; install both with tools/install", kLibrary));
  }
  add_preload(*library);
  for (const auto& [name, value] : command.variables) setenv(name.c_str(), value.c_str(), 1);
  const settings::Settings chosen = settle_variables();
  if (chosen.require_rdma && chosen.has_bad_rules) return kCannotExecute;

  const std::string& name = command.words.front();
  if (chosen.require_rdma) {
    if (preload::refuse_if_out_of_reach(preload::find_program(name.c_str()).data())) {
      return kCannotExecute;
    }
  } else if (!chosen.log.empty()) {
    preload::warn_if_out_of_reach(preload::find_program(name.c_str()).data());
  }

  std::vector<char*> arguments;
  arguments.reserve(command.words.size() + 1);
  for (const std::string& word : command.words) {
    arguments.push_back(const_cast<char*>(word.c_str()));
  }
  arguments.push_back(nullptr);
  execvp(name.c_str(), arguments.data());

  const int error = errno;
  const char* const cure =
      error == ENOENT ? "check its name, or give its path" : "check that it is a program to run";
  settings::warn(
      settings::as_one_line(fmt::format("cannot run '{}': {}; {}", name, strerror(error), cure)));
  return error == ENOENT ? kNotFound : kCannotExecute;
}

}  // namespace weir::cli
