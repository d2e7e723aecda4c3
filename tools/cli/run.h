// `weir run`: starts a program with libweir-preload.so loaded into it.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace weir::cli {

struct RunCommand {
  std::map<std::string, std::string> variables;  // What the flags set.
  std::vector<std::string> words;                // The program and its arguments.
};

// The library that was installed or built with this command.
std::optional<std::filesystem::path> find_preload_library();

// Becomes the program. If it cannot, it says why and returns a shell's status for that.
int run_program(const RunCommand& command);

}  // namespace weir::cli
