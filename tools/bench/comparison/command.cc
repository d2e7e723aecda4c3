#include "tools/bench/comparison/command.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace weir::comparison {

std::string quoted(const std::string& text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

Command::Command(std::string line)
    : line_(std::move(line)), output_(popen(("echo $$; exec " + line_).c_str(), "re")) {
  if (output_ == nullptr) throw std::system_error(errno, std::generic_category(), line_);
  std::array<char, 32> first_line{};
  if (std::fgets(first_line.data(), first_line.size(), output_) != nullptr) {
    process_ = std::stoi(first_line.data());
  }
}

Command::~Command() {
  if (output_ == nullptr) return;
  if (process_ != 0) kill(process_, SIGTERM);
  pclose(output_);
}

void Command::await_output() { std::ungetc(std::fgetc(output_), output_); }

std::string Command::finish() {
  std::string text;
  for (int c = 0; (c = std::fgetc(output_)) != EOF;) text += static_cast<char>(c);
  if (pclose(std::exchange(output_, nullptr)) == 0) return text;
  throw std::runtime_error("this failed; see above for why: " + line_ + "\n" + text);
}

}  // namespace weir::comparison
