#include "tools/cli/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace weir::cli {
namespace {

const char* cure_for(int error) {
  switch (error) {
    case EISDIR:
      return "name a file instead";
    case EACCES:
    case EPERM:
    case EROFS:
      return "check the permissions, or choose another path";
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return "make room, or write somewhere else";
    case EPIPE:
      return "keep the program that reads it running to the end";
    case EBADF:
      return "redirect it to something that is open, such as /dev/null";
    case EIO:
      return "check the device";
    default:
      return "check the path";
  }
}

[[noreturn]] void fail(const char* action, const std::string& name, int error = errno) {
  throw std::runtime_error(
      fmt::format("cannot {} {}: {}; {}", action, name, std::strerror(error), cure_for(error)));
}

std::string name_of(const std::string& path, const char* standard_name) {
  return path == kStandardStream ? standard_name : '\'' + path + '\'';
}

// Above the standard descriptors, so that a closed one is never mistaken for open.
int duplicate(int descriptor) { return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1); }

bool stat_output(const std::string& path, struct stat& status) {
  return (path == kStandardStream ? fstat(STDOUT_FILENO, &status) : stat(path.c_str(), &status)) ==
         0;
}

bool same_inode(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool wait_for(int descriptor, short event, int milliseconds) {
  pollfd entry{.fd = descriptor, .events = event, .revents = 0};
  return poll(&entry, 1, milliseconds) > 0;
}

// Its reader sees the end now. The number stays taken, so that no other file gets it.
void end_standard_output() {
  const int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
  dup2(null, STDOUT_FILENO);
  close(null);
}

// Unlike canonical(), this also follows a link whose target is yet to be made.
std::filesystem::path follow_links(std::filesystem::path path) {
  while (std::filesystem::is_symlink(path)) {
    path = path.parent_path() / std::filesystem::read_symlink(path);
  }
  return path;
}

mode_t mode_of_a_new_file() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

std::atomic<const char*> unfinished_file = nullptr;

void remove_unfinished_file_and_die(int signal) {
  if (const char* path = unfinished_file) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void remove_on_fatal_signals(const char* path) {
  unfinished_file = path;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT}) {
    // One that is ignored, as under nohup, stays so.
    if (std::signal(signal, remove_unfinished_file_and_die) == SIG_IGN)
      std::signal(signal, SIG_IGN);
  }
}

}  // namespace

Input::Input(const std::string& path)
    : name_(name_of(path, "standard input")),
      descriptor_(path == kStandardStream ? duplicate(STDIN_FILENO)
                                          : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail("read", name_);
  fstat(descriptor_, &status_);
  if (S_ISDIR(status_.st_mode)) {
    close(descriptor_);
    fail("read", name_, EISDIR);
  }
}

Input::~Input() { close(descriptor_); }

bool Input::wait(std::chrono::milliseconds timeout) const {
  return wait_for(descriptor_, POLLIN, static_cast<int>(timeout.count()));
}

std::size_t Input::read_some(Bytes buffer) {
  while (true) {
    const ssize_t count = read(descriptor_, buffer.data(), buffer.size());
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR && errno != EAGAIN) fail("read", name_);
    wait_for(descriptor_, POLLIN, -1);
  }
}

std::size_t Input::read_fully(Bytes buffer) {
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    const std::size_t count = read_some(buffer.subspan(filled));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

std::optional<std::uint64_t> Input::size() const {
  // Files in /proc claim to be empty.
  if (!S_ISREG(status_.st_mode) || status_.st_size == 0) return std::nullopt;
  return status_.st_size;
}

bool Input::is_same_file(const std::string& path) const {
  // A terminal or a socket has two separate directions.
  if (S_ISCHR(status_.st_mode) || S_ISSOCK(status_.st_mode)) return false;
  struct stat other {};
  return stat_output(path, other) && same_inode(status_, other);
}

Output::Output(const std::string& path) : name_(name_of(path, "standard output")) {
  struct stat existing {};
  const bool exists = stat_output(path, existing);
  if (!exists && (errno != ENOENT || path.empty())) fail("write", name_);

  struct stat standard {};
  standard_ = path == kStandardStream ||
              (exists && !S_ISCHR(existing.st_mode) && stat_output(kStandardStream, standard) &&
               same_inode(existing, standard));
  if (standard_) {
    descriptor_ = duplicate(STDOUT_FILENO);
  } else if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    open_temporary(path, exists ? &existing : nullptr);
  }
  if (descriptor_ < 0) fail("write", name_);
}

void Output::open_temporary(const std::string& path, const struct stat* existing) {
  // A rename would replace even a read-only file.
  if (existing != nullptr && access(path.c_str(), W_OK) != 0) fail("write", name_);

  target_ = follow_links(path);
  temporary_ = target_.parent_path() / ".weir-XXXXXX";
  descriptor_ = mkostemp(temporary_.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail("create a file in the folder of", name_);
  remove_on_fatal_signals(temporary_.c_str());

  // Only root may give a file away, and some file systems have no modes. Neither spoils the copy.
  if (existing != nullptr) std::ignore = fchown(descriptor_, existing->st_uid, existing->st_gid);
  fchmod(descriptor_, existing != nullptr ? existing->st_mode & ACCESSPERMS : mode_of_a_new_file());
}

Output::~Output() {
  if (descriptor_ >= 0) close(descriptor_);
  if (temporary_.empty()) return;
  unlink(temporary_.c_str());
  unfinished_file = nullptr;
}

void Output::write(ConstBytes data) {
  while (!data.empty()) {
    const ssize_t count = ::write(descriptor_, data.data(), data.size());
    if (count >= 0) {
      data = data.subspan(static_cast<std::size_t>(count));
      continue;
    }
    if (errno != EINTR && errno != EAGAIN) fail("write", name_);
    wait_for(descriptor_, POLLOUT, -1);
  }
}

void Output::commit() {
  // A network file system may report a failed write only here.
  if (close(std::exchange(descriptor_, -1)) != 0) fail("write", name_);
  if (standard_) end_standard_output();
  if (temporary_.empty()) return;
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail("replace", name_);
  unfinished_file = nullptr;
  temporary_.clear();
}

void print(std::string_view text) { Output(kStandardStream).write(std::as_bytes(std::span(text))); }

}  // namespace weir::cli
