// Files as a command's arguments. Every failure throws one line that names the file and the cure.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "weir/socket.h"

namespace weir::cli {

// As a path: standard input or standard output.
inline constexpr const char* kStandardStream = "-";

// A file, pipe or device to read.
class Input {
 public:
  explicit Input(const std::string& path);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  // Whether read_some() would return at once, or comes to within the time-out.
  [[nodiscard]] bool wait(std::chrono::milliseconds timeout) const;

  // Zero at the end.
  std::size_t read_some(Bytes buffer);

  // Short only at the end, so the pieces do not depend on how a pipe happened to deliver them.
  std::size_t read_fully(Bytes buffer);

  // Known only for a regular file.
  [[nodiscard]] std::optional<std::uint64_t> size() const;

  // Whether writing to `path` would overwrite or feed this input, by whatever links.
  [[nodiscard]] bool is_same_file(const std::string& path) const;

 private:
  std::string name_;
  int descriptor_;
  struct stat status_ {};
};

// A regular file keeps its old contents until commit(), whatever ends the process. A pipe, a device
// or standard output is written as the bytes come. A process has one regular Output at a time.
class Output {
 public:
  explicit Output(const std::string& path);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  void write(ConstBytes data);

  // Ends the output, even if it is standard output.
  void commit();

  [[nodiscard]] bool is_standard_output() const { return standard_; }

 private:
  void open_temporary(const std::string& path, const struct stat* existing);

  std::string name_;
  int descriptor_ = -1;
  bool standard_ = false;
  std::filesystem::path target_;
  std::string temporary_;  // Empty unless it awaits its rename to target_.
};

// To standard output. Unlike stdio, it reports a failed write.
void print(std::string_view text);

}  // namespace weir::cli
