#include "core/settings/log.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <ctime>

// Descriptors are used by raw system calls here. The preload wraps libc's, and a line may be
// written under its locks, or in a signal handler that interrupted malloc.
namespace weir::settings {
namespace {

using Line = fmt::memory_buffer;  // On the stack, unless it is very long.

constinit std::atomic<bool> is_logging = true;

// A program that has closed its standard error may get that number for a connection.
bool is_network_socket(int descriptor) {
  int domain = AF_UNSPEC;
  socklen_t size = sizeof domain;
  syscall(SYS_getsockopt, descriptor, SOL_SOCKET, SO_DOMAIN, &domain, &size);
  return domain == AF_INET || domain == AF_INET6;
}

// One write, so that the lines of several processes do not mix. A reader that has gone must not
// kill the program.
void write_line(int descriptor, const Line& line) {
  if (is_network_socket(descriptor)) return;
  sigset_t broken_pipe;
  sigset_t before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const bool raised =
      syscall(SYS_write, descriptor, line.data(), line.size()) < 0 && errno == EPIPE;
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
  Line line;
  fmt::format_to(fmt::appender(line), "weir: {}\n", message);
  write_line(STDERR_FILENO, line);
  errno = saved_errno;
}

void stop_logging() { is_logging = false; }

void write_log(const std::string& destination, std::string_view message) {
  if (!is_logging) return;
  const int saved_errno = errno;
  constexpr int kAppend = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  Line line;
  fmt::format_to(fmt::appender(line), "weir[{}]: {}\n", getpid(), message);
  if (destination == Settings::kStandardError) {
    write_line(STDERR_FILENO, line);
  } else if (const long file = syscall(SYS_openat, AT_FDCWD, destination.c_str(), kAppend, 0600);
             file >= 0) {
    // Opened for each line: the program may close any descriptor that it does not know.
    write_line(static_cast<int>(file), line);
    syscall(SYS_close, file);
  } else if (static std::atomic_flag has_warned; !has_warned.test_and_set()) {
    warn(as_one_line(fmt::format("WEIR_LOG: cannot write to {}: {}; give another path, or 1",
                                 destination, strerrordesc_np(errno))));
  }
  errno = saved_errno;
}

}  // namespace weir::settings
