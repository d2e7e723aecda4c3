#include "tools/model/plot/gnuplot.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <system_error>

namespace weir::plot {
namespace {

// Unlike a pipe it never fills, so the child's three streams need no tending while it runs.
class MemoryFile {
 public:
  explicit MemoryFile(const std::string& contents = {})
      : descriptor_(memfd_create("gnuplot", MFD_CLOEXEC)) {
    if (pwrite(descriptor_, contents.data(), contents.size(), 0) != std::ssize(contents)) {
      throw std::system_error(errno, std::generic_category(), "cannot make a file for gnuplot");
    }
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  [[nodiscard]] std::string contents() const {
    std::string text(static_cast<std::size_t>(lseek(descriptor_, 0, SEEK_END)), '\0');
    if (pread(descriptor_, text.data(), text.size(), 0) != std::ssize(text)) {
      throw std::system_error(errno, std::generic_category(), "cannot read what gnuplot wrote");
    }
    return text;
  }

 private:
  int descriptor_;
};

}  // namespace

std::string run_gnuplot(const std::string& script) {
  const MemoryFile in(script);
  const MemoryFile out;
  const MemoryFile complaints;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, complaints.descriptor(), STDERR_FILENO);

  std::string program = "gnuplot";
  std::string without_start_up_files = "--default-settings";
  const std::array<char*, 3> words{program.data(), without_start_up_files.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::runtime_error(fmt::format(
        "cannot run gnuplot, which draws the plots: {}; install the package gnuplot-nox",
        std::strerror(error)));
  }

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    throw std::runtime_error(
        fmt::format("gnuplot failed: {}; install version 5 or later, from the package gnuplot-nox",
                    complaints.contents()));
  }
  return out.contents();
}

}  // namespace weir::plot
