#include "backends/linux/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

namespace weir::os {
namespace {

void require(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

std::array<std::pair<int, int>, 3> sources_and_targets(Streams streams) {
  return {{{streams.in, STDIN_FILENO}, {streams.out, STDOUT_FILENO}, {streams.err, STDERR_FILENO}}};
}

[[noreturn]] void be_child(const std::function<void()>& body, Streams streams, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  // Ctrl-C reaches the whole group. It is for the parent to answer, and is not a crash.
  std::signal(SIGINT, SIG_IGN);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);

  for (const auto& [source, target] : sources_and_targets(streams)) {
    dup2(source == Streams::kNull ? open("/dev/null", O_RDWR | O_CLOEXEC) : source, target);
  }
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(EXIT_FAILURE);
  } catch (...) {
    _exit(EXIT_FAILURE);
  }
  _exit(EXIT_SUCCESS);
}

}  // namespace

Child::Child(const Command& command, Streams streams) : ending_signal_(SIGTERM) {
  const std::string& program = command.at(0);
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [source, target] : sources_and_targets(streams)) {
    if (source == Streams::kNull) {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
    } else if (source != target) {
      posix_spawn_file_actions_adddup2(&actions, source, target);
    }
  }
  const int error = posix_spawnp(&pid_, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + program);
}

Child::Child(const std::function<void()>& body, Streams streams) : ending_signal_(SIGKILL) {
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ == 0) be_child(body, streams, parent);
  require(pid_ != -1, "cannot start a process; use fewer jobs, or raise 'ulimit -u'");
}

Child::~Child() {
  if (status_) return;
  kill(pid_, ending_signal_);
  reap(0);
}

int Child::wait() { return reap(0).value_or(0); }

std::optional<int> Child::try_wait() { return reap(WNOHANG); }

std::optional<int> Child::reap(int options) {
  int status = 0;
  if (!status_ && TEMP_FAILURE_RETRY(waitpid(pid_, &status, options)) != 0) status_ = status;
  return status_;
}

Program::MemoryFile::MemoryFile(const std::string& contents)
    : descriptor(memfd_create("stream", MFD_CLOEXEC)) {
  // Appending keeps processes that share the file from writing over each other.
  require(descriptor != -1 &&
              pwrite(descriptor, contents.data(), contents.size(), 0) == std::ssize(contents) &&
              fcntl(descriptor, F_SETFL, O_APPEND) == 0,
          "cannot make a file for a program's input or output");
}

std::string Program::MemoryFile::contents() const {
  struct stat file {};
  fstat(descriptor, &file);
  std::string text(static_cast<std::size_t>(file.st_size), '\0');
  require(pread(descriptor, text.data(), text.size(), 0) == std::ssize(text),
          "cannot read what a program printed");
  return text;
}

Program::Program(const Command& command, Errors errors, const std::string& input)
    : command_(command),
      in_(input),
      child_(command, {in_.descriptor, out_.descriptor,
                       errors == Errors::kKept ? err_.descriptor : STDERR_FILENO}) {}

void Program::await_output() {
  while (out_.contents().empty() && !child_.try_wait()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

Printed Program::wait() {
  const int status = child_.wait();
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), out_.contents(),
          err_.contents()};
}

Printed Program::finish() {
  Printed printed = wait();
  if (printed.status == 0) return printed;
  std::string message = "this failed with status " + std::to_string(printed.status) + ":";
  for (const std::string& word : command_) message += " " + word;
  throw std::runtime_error(message + "\n" + printed.out + printed.err);
}

}  // namespace weir::os
