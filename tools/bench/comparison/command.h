#pragma once

#include <cstdio>
#include <string>

namespace weir::comparison {

// As one word for the shell.
std::string quoted(const std::string& text);

// A program and its arguments, as the shell reads them, which runs beside this one and shares its
// standard error. Unless it is finished, the destructor ends it.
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
  int process_ = 0;
};

inline std::string output_of(const std::string& script) {
  return Command("sh -c " + quoted(script)).finish();
}

}  // namespace weir::comparison
