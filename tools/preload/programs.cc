// libc's names for running another program.
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "core/settings/settings.h"
#include "tools/posix/libc.h"
#include "tools/posix/life_cycle.h"
#include "tools/preload/export.h"
#include "tools/preload/reach.h"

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

// The new program's environment decides, so a script can exempt one command. This refuses a program
// that would use TCP although that environment requires RDMA.
template <typename Find>
bool refuse(const Find& find, Words environment) {
  constexpr std::string_view kPrefix = "WEIR_REQUIRE_RDMA=";
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    if (!entry.starts_with(kPrefix)) continue;
    return settings::requires_rdma(entry.substr(kPrefix.size())) &&
           refuse_if_out_of_reach(find().data());
  }
  return false;
}

// `find` gives the program's Path. The child of a real vfork() comes here too, so nothing is
// allocated on the way to an exec, which would leave it in the parent's heap.
template <typename Find, typename Exec>
int execute(const Find& find, Words environment, const Exec& exec) {
  if (refuse(find, environment)) {
    errno = EPERM;
    return -1;
  }
  const auto will_succeed = [&] { return is_program(find().data()); };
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
  return execute([=] { return path_at(AT_FDCWD, path); }, environment,
                 [=] { return execve(path, arguments, environment); });
}
WEIR_EXPORT(int, execvpe, (const char* name, Words arguments, Words environment)) {
  return execute([=] { return find_program(name); }, environment,
                 [=] { return execvpe(name, arguments, environment); });
}
WEIR_EXPORT(int, execveat,
            (int folder, const char* path, Words arguments, Words environment, int flags)) {
  return execute([=] { return path_at(folder, path); }, environment,
                 [=] { return execveat(folder, path, arguments, environment, flags); });
}
// The descriptor may be one that closes on exec, but it is not one of Weir's.
WEIR_EXPORT(int, fexecve, (int fd, Words arguments, Words environment)) {
  return execute([=] { return path_at(fd, ""); }, environment,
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
  if (refuse([=] { return path_at(AT_FDCWD, path); }, environment)) return EPERM;
  posix::share_for_spawn(actions != nullptr);
  return posix_spawn(child, path, actions, attributes, arguments, environment);
}
WEIR_EXPORT(int, posix_spawnp,
            (pid_t * child, const char* name, Actions actions, Attributes attributes,
             Words arguments, Words environment)) {
  if (refuse([=] { return find_program(name); }, environment)) return EPERM;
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
