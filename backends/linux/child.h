// Child processes, for the tools and the tests. The library itself starts none this way.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace weir::os {

// A program, which is looked for on the PATH, and its arguments. No shell reads them.
using Command = std::vector<std::string>;

// The descriptors that become a child's standard streams.
struct Streams {
  static constexpr int kNull = -1;  // Stands for /dev/null.

  int in = STDIN_FILENO;
  int out = STDOUT_FILENO;
  int err = STDERR_FILENO;
};

// A process that is ended with this object, unless it has been waited for. The constructors throw
// std::system_error if it cannot start.
class Child {
 public:
  // It gets SIGTERM, so that a wrapper such as `timeout` ends its own child too.
  Child(const Command& command, Streams streams);

  // A copy of this process that calls `body` and exits. It gets SIGKILL, also if its parent dies.
  Child(const std::function<void()>& body, Streams streams);

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }

  // These give waitpid's status.
  int wait();
  std::optional<int> try_wait();

 private:
  std::optional<int> reap(int options);

  int ending_signal_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

struct Printed {
  int status;  // As a shell gives it: 128 and the signal's number if that ended the program.
  std::string out;
  std::string err;
};

// A program that runs beside this one, and whose output is kept.
class Program {
 public:
  enum class Errors : std::uint8_t { kKept, kShown };

  explicit Program(const Command& command, Errors errors = Errors::kKept,
                   const std::string& input = {});

  // Waits until it has printed something, or has ended.
  void await_output();

  Printed wait();

  // Waits, and throws what it printed if it failed.
  Printed finish();

 private:
  // Unlike a pipe it never fills, so the streams need no tending while the program runs.
  class MemoryFile {
   public:
    explicit MemoryFile(const std::string& contents = {});
    MemoryFile(const MemoryFile&) = delete;
    MemoryFile& operator=(const MemoryFile&) = delete;
    ~MemoryFile() { close(descriptor); }

    [[nodiscard]] std::string contents() const;

    const int descriptor;
  };

  Command command_;
  MemoryFile in_;
  MemoryFile out_;
  MemoryFile err_;
  Child child_;
};

// What a program prints. It shares this one's standard error, and a failure is thrown.
inline std::string output_of(const Command& command) {
  return Program(command, Program::Errors::kShown).finish().out;
}

}  // namespace weir::os
