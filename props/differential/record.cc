#include "props/differential/record.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace weir::differential {
namespace {

const char* error_name(int error) {
  const char* name = strerrorname_np(error);
  return name != nullptr ? name : "an unknown errno";
}

}  // namespace

Case::Case(const char* name, void (*body)()) : name(name), body(body) {
  const Case** link = &first;
  while (*link != nullptr) link = &(*link)->next;
  *link = this;
}

void note(const char* format, ...) {
  const int error = errno;
  char line[512];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  dprintf(STDOUT_FILENO, "%s\n", line);
  errno = error;
}

long see(const char* what, long result) {
  if (result == -1) {
    note("%s: %s", what, error_name(errno));
  } else {
    note("%s: %ld", what, result);
  }
  return result;
}

long see_ok(const char* what, long result) {
  note("%s: %s", what, result == -1 ? error_name(errno) : "ok");
  return result;
}

void give_up(const char* what) {
  note("cannot go on: %s: %s", what, error_name(errno));
  _exit(1);
}

void see_events(const char* what, unsigned events) {
  static constexpr struct {
    unsigned bit;
    const char* name;
  } kNames[] = {{POLLIN, " IN"},         {POLLPRI, " PRI"},       {POLLOUT, " OUT"},
                {POLLERR, " ERR"},       {POLLHUP, " HUP"},       {POLLNVAL, " NVAL"},
                {POLLRDNORM, " RDNORM"}, {POLLRDBAND, " RDBAND"}, {POLLWRNORM, " WRNORM"},
                {POLLWRBAND, " WRBAND"}, {POLLRDHUP, " RDHUP"}};
  char names[128] = "";
  char* end = names;
  for (const auto& [bit, name] : kNames) {
    if ((events & bit) != 0) end = stpcpy(end, name);
    events &= ~bit;
  }
  note("%s: {%s }%s", what, names, events != 0 ? " and unknown bits" : "");
}

void see_readiness(int fd) {
  pollfd entry{fd, POLLIN | POLLPRI | POLLOUT | POLLRDHUP, 0};
  MUST(poll(&entry, 1, 0));
  see_events("poll", static_cast<unsigned>(entry.revents));
}

void see_recv(int fd, std::size_t size, int flags) {
  char bytes[256];
  const ssize_t got = recv(fd, bytes, size, flags);
  if (got > 0) {
    note("recv: \"%.*s\"", static_cast<int>(got), bytes);
  } else {
    see("recv", got);
  }
}

void see_rest(int fd) {
  char bytes[256];
  std::size_t size = 0;
  ssize_t got = 0;
  while ((got = read(fd, bytes + size, sizeof bytes - size)) > 0) {
    size += static_cast<std::size_t>(got);
  }
  note("the rest: \"%.*s\"", static_cast<int>(size), bytes);
  see("then read", got);
}

void see_option(const char* what, int fd, int level, int option) {
  int value[2] = {-7, -7};
  socklen_t length = sizeof value;
  if (getsockopt(fd, level, option, value, &length) == -1) {
    see(what, -1);
  } else {
    note("%s: %d in %u bytes", what, value[0], length);
  }
}

void see_pending_error(int fd) {
  int error = 0;
  socklen_t length = sizeof error;
  MUST(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length));
  note("SO_ERROR: %s", error == 0 ? "none" : error_name(error));
}

void see_exit(int child) {
  int status = 0;
  MUST(waitpid(child, &status, 0));
  if (WIFSIGNALED(status)) {
    note("child: killed by SIG%s", sigabbrev_np(WTERMSIG(status)));
  } else {
    note("child: exit %d", WEXITSTATUS(status));
  }
}

void skip(const char* reason) {
  note("skipped: %s\nfinished", reason);
  _exit(0);
}

}  // namespace weir::differential
