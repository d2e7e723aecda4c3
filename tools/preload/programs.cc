// libc's names for running another program.
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "tools/posix/libc.h"
#include "tools/posix/life_cycle.h"
#include "tools/preload/export.h"

namespace weir::preload {
namespace {

using Words = char* const*;
using Actions = const posix_spawn_file_actions_t*;
using Attributes = const posix_spawnattr_t*;

WEIR_LIBC(execve, int(const char*, Words, Words));
WEIR_LIBC(execveat, int(int, const char*, Words, Words, int));
WEIR_LIBC(execvpe, int(const char*, Words, Words));
WEIR_LIBC(fexecve, int(int, Words, Words));
WEIR_LIBC(popen, FILE*(const char*, const char*));
WEIR_LIBC(posix_spawn, int(pid_t*, const char*, Actions, Attributes, Words, Words));
WEIR_LIBC(posix_spawnp, int(pid_t*, const char*, Actions, Attributes, Words, Words));
WEIR_LIBC(system, int(const char*));

bool is_program(const char* path, int folder = AT_FDCWD, int flags = 0) {
  struct stat status {};
  return path != nullptr && fstatat(folder, path, &status, flags) == 0 && S_ISREG(status.st_mode) &&
         faccessat(folder, path, X_OK, flags | AT_EACCESS) == 0;
}

bool is_in_path(std::string_view name) {
  if (name.find('/') != std::string_view::npos) return is_program(std::string(name).c_str());
  const char* const variable = std::getenv("PATH");
  const std::string_view path = variable != nullptr ? variable : "/bin:/usr/bin";
  for (std::size_t start = 0, end = 0; start <= path.size(); start = end + 1) {
    end = std::min(path.find(':', start), path.size());
    std::string candidate(end == start ? "." : path.substr(start, end - start));
    if (is_program(candidate.append("/").append(name).c_str())) return true;
  }
  return false;
}

// The child of a real vfork() comes here too, and must not allocate.
template <typename Check, typename Exec>
int execute(const Check& will_succeed, const Exec& exec) {
  return posix::execute(std::cref(will_succeed), std::cref(exec));
}

// Calls `exec` with the arguments up to a null one, and leaves `rest` behind that.
template <typename Exec>
int with_list(const char* first, va_list rest, Exec exec) {
  std::size_t count = 1;
  va_list counted;
  va_copy(counted, rest);
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** const words = static_cast<char**>(alloca(count * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i < count; ++i) words[i] = va_arg(rest, char*);
  return exec(words, rest);
}

}  // namespace

WEIR_EXPORT(int, execve, (const char* path, Words arguments, Words environment)) {
  return execute([=] { return is_program(path); },
                 [=] { return execve(path, arguments, environment); });
}
WEIR_EXPORT(int, execvpe, (const char* name, Words arguments, Words environment)) {
  return execute([=] { return is_in_path(name); },
                 [=] { return execvpe(name, arguments, environment); });
}
WEIR_EXPORT(int, execveat,
            (int folder, const char* path, Words arguments, Words environment, int flags)) {
  return execute([=] { return is_program(path, folder, flags); },
                 [=] { return execveat(folder, path, arguments, environment, flags); });
}
// The descriptor may be one that closes on exec, but it is not one of Weir's.
WEIR_EXPORT(int, fexecve, (int fd, Words arguments, Words environment)) {
  return execute([=] { return is_program("", fd, AT_EMPTY_PATH); },
                 [=] { return fexecve(fd, arguments, environment); });
}
WEIR_EXPORT(int, execv, (const char* path, Words arguments)) {
  return weir_execve(path, arguments, environ);
}
WEIR_EXPORT(int, execvp, (const char* name, Words arguments)) {
  return weir_execvpe(name, arguments, environ);
}

WEIR_EXPORT(int, execl, (const char* path, const char* first, ...)) {
  va_list rest;
  va_start(rest, first);
  const int result =
      with_list(first, rest, [=](Words words, va_list) { return weir_execv(path, words); });
  va_end(rest);
  return result;
}
WEIR_EXPORT(int, execlp, (const char* name, const char* first, ...)) {
  va_list rest;
  va_start(rest, first);
  const int result =
      with_list(first, rest, [=](Words words, va_list) { return weir_execvp(name, words); });
  va_end(rest);
  return result;
}
WEIR_EXPORT(int, execle, (const char* path, const char* first, ...)) {
  va_list rest;
  va_start(rest, first);
  const int result = with_list(first, rest, [=](Words words, va_list last) {
    return weir_execve(path, words, va_arg(last, Words));
  });
  va_end(rest);
  return result;
}

WEIR_EXPORT(int, posix_spawn,
            (pid_t * child, const char* path, Actions actions, Attributes attributes,
             Words arguments, Words environment)) {
  posix::share_for_spawn(actions != nullptr);
  return posix_spawn(child, path, actions, attributes, arguments, environment);
}
WEIR_EXPORT(int, posix_spawnp,
            (pid_t * child, const char* name, Actions actions, Attributes attributes,
             Words arguments, Words environment)) {
  posix::share_for_spawn(actions != nullptr);
  return posix_spawnp(child, name, actions, attributes, arguments, environment);
}
WEIR_EXPORT(int, system, (const char* command)) {
  posix::share_for_spawn(false);
  return system(command);
}
WEIR_EXPORT(FILE*, popen, (const char* command, const char* mode)) {
  posix::share_for_spawn(false);
  return popen(command, mode);
}

}  // namespace weir::preload
