#pragma once

#include <cstdio>
#include <string>

namespace weir::comparison {

// As one word for the shell.
std::string quoted(const std::string& text);

// A shell command that runs beside this program. Its standard error is this program's.
class Command {
 public:
  explicit Command(std::string line);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  // Waits until it has printed something, or has ended.
  void await_output();

  // Waits for it, and returns what it printed. Throws if it failed.
  std::string finish();

 private:
  std::string line_;
  std::FILE* output_;
};

inline std::string output_of(const std::string& line) { return Command(line).finish(); }

}  // namespace weir::comparison
