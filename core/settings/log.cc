#include "core/settings/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>

namespace weir::settings {
namespace {

// One system call, so that the lines of several processes do not mix. dprintf() goes past the
// preload's write(), and takes no lock of the program's streams. A reader that has gone must not
// kill the program.
void write_line(int descriptor, const std::string& line) {
  sigset_t broken_pipe;
  sigset_t before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const bool raised = dprintf(descriptor, "%s\n", line.c_str()) < 0 && errno == EPIPE;
  if (const timespec now{}; raised && sigismember(&before, SIGPIPE) == 0) {
    sigtimedwait(&broken_pipe, nullptr, &now);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

std::string as_one_line(std::string_view text) {
  std::string line;
  for (const char c : text) {
    const bool is_control = static_cast<unsigned char>(c) < ' ' || c == 0x7f;
    // In a script saved with CRLF, the CR is the mistake, so it is shown.
    line += c == '\r' ? "\\r" : std::string(1, is_control ? ' ' : c);
  }
  // The cure comes last, so the middle is what goes.
  constexpr std::size_t kEnd = 200;
  if (line.size() > 2 * kEnd) line.replace(kEnd, line.size() - 2 * kEnd, "...");
  return line;
}

void warn(std::string_view message) {
  const int saved_errno = errno;
  write_line(STDERR_FILENO, fmt::format("weir: {}", message));
  errno = saved_errno;
}

void write_log(const std::string& destination, std::string_view message) {
  const int saved_errno = errno;
  const std::string line = fmt::format("weir[{}]: {}", getpid(), message);
  if (destination == Settings::kStandardError) {
    write_line(STDERR_FILENO, line);
  } else if (const int file = open(destination.c_str(),
                                   O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
             file >= 0) {
    // Opened for each line: the program may close any descriptor that it does not know.
    write_line(file, line);
    close(file);
  } else if (static std::atomic_flag has_warned; !has_warned.test_and_set()) {
    warn(as_one_line(fmt::format("WEIR_LOG: cannot write to {}: {}; give another path, or 1",
                                 destination, strerror(errno))));
  }
  errno = saved_errno;
}

}  // namespace weir::settings
