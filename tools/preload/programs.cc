// libc's names for running another program.
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "core/posix/direct.h"
#include "core/posix/libc.h"
#include "core/posix/life_cycle.h"
#include "core/settings/settings.h"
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
WEIR_LIBC(pidfd_spawn, int(int*, const char*, Actions, Attributes, Words, Words));
WEIR_LIBC(pidfd_spawnp, int(int*, const char*, Actions, Attributes, Words, Words));
WEIR_LIBC(posix_spawn_file_actions_addclose, int(posix_spawn_file_actions_t*, int));
WEIR_LIBC(posix_spawn_file_actions_addclosefrom_np, int(posix_spawn_file_actions_t*, int));
WEIR_LIBC(posix_spawn_file_actions_adddup2, int(posix_spawn_file_actions_t*, int, int));
WEIR_LIBC(system, int(const char*));

// A child that is spawned with actions may then lose the file that holds unread bypass bytes.
constinit std::atomic<bool> spawns_close_all = false;

// Empty unless the environment has it.
std::string_view value_in(Words environment, std::string_view prefix) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    if (entry.starts_with(prefix)) return entry.substr(prefix.size());
  }
  return {};
}

// It is looked up at the start, since a signal handler may call exec.
constinit std::string_view own_name;

[[gnu::constructor]] void find_own_name() {
  Dl_info library{};
  if (dladdr(&own_name, &library) == 0 || library.dli_fname == nullptr) return;
  own_name = library.dli_fname;
  own_name.remove_prefix(own_name.rfind('/') + 1);
}

// With `shell_helps`, a file that is no program is run as a script, as by execvp().
posix::Successor successor_of(const Path& path, Words environment, bool shell_helps) {
  const bool is_named = !own_name.empty() && value_in(environment, "LD_PRELOAD=").find(own_name) !=
                                                 std::string_view::npos;
  return {
      .will_run = is_program(path.data()) && (shell_helps || has_known_format(path.data())),
      .has_preload = is_named && access("/proc/self/fd", R_OK) == 0 && is_in_reach(path.data())};
}

// The new program's environment decides, so a script can exempt one command. This refuses a program
// that would use TCP although that environment requires RDMA.
template <typename Find>
bool refuse(const Find& find, Words environment) {
  return settings::requires_rdma(value_in(environment, "WEIR_REQUIRE_RDMA=")) &&
         refuse_if_out_of_reach(find().data());
}

// `find` gives the program's Path. The child of a real vfork() comes here too, so nothing is
// allocated on the way to an exec, which would leave it in the parent's heap.
template <typename Find, typename Exec>
int execute(const Find& find, Words environment, const Exec& exec, bool shell_helps = false) {
  if (refuse(find, environment)) {
    errno = EPERM;
    return -1;
  }
  const auto successor = [&] { return successor_of(find(), environment, shell_helps); };
  return posix::execute(std::cref(successor), std::cref(exec));
}

template <typename Find, typename Start>
auto spawn(const Find& find, Words environment, Actions actions, const Start& start) {
  decltype(start()) result{};
  const auto successor = [&] {
    posix::Successor found = successor_of(find(), environment, false);
    found.has_preload &= actions == nullptr || !spawns_close_all;
    return found;
  };
  const auto run = [&] { result = start(); };
  posix::spawn(std::cref(successor), std::cref(run));
  return result;
}

template <typename Function, typename Find>
int spawn_by(Function& function, const Find& find, int* child, const char* name, Actions actions,
             Attributes attributes, Words arguments, Words environment) {
  if (refuse(find, environment)) return EPERM;
  if (!function.exists()) return ENOSYS;
  return spawn(find, environment, actions,
               [&] { return function(child, name, actions, attributes, arguments, environment); });
}

Path shell() { return path_at(AT_FDCWD, "/bin/sh"); }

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
                 [=] { return execvpe(name, arguments, environment); }, true);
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
            (int* child, const char* name, Actions actions, Attributes attributes, Words arguments,
             Words environment)) {
  return spawn_by(
      posix_spawn, [=] { return path_at(AT_FDCWD, name); }, child, name, actions, attributes,
      arguments, environment);
}
WEIR_EXPORT(int, posix_spawnp,
            (int* child, const char* name, Actions actions, Attributes attributes, Words arguments,
             Words environment)) {
  return spawn_by(
      posix_spawnp, [=] { return find_program(name); }, child, name, actions, attributes, arguments,
      environment);
}
WEIR_EXPORT(int, pidfd_spawn,
            (int* child, const char* name, Actions actions, Attributes attributes, Words arguments,
             Words environment)) {
  return spawn_by(
      pidfd_spawn, [=] { return path_at(AT_FDCWD, name); }, child, name, actions, attributes,
      arguments, environment);
}
WEIR_EXPORT(int, pidfd_spawnp,
            (int* child, const char* name, Actions actions, Attributes attributes, Words arguments,
             Words environment)) {
  return spawn_by(
      pidfd_spawnp, [=] { return find_program(name); }, child, name, actions, attributes, arguments,
      environment);
}
WEIR_EXPORT(int, system, (const char* command)) {
  return spawn(shell, environ, nullptr, [=] { return system(command); });
}
WEIR_EXPORT(FILE*, popen, (const char* command, const char* mode)) {
  return spawn(shell, environ, nullptr, [=] { return popen(command, mode); });
}

WEIR_EXPORT(int, posix_spawn_file_actions_adddup2,
            (posix_spawn_file_actions_t * actions, int fd, int copy)) {
  posix::note_childs_number(fd, fd);
  return posix_spawn_file_actions_adddup2(actions, fd, copy);
}
WEIR_EXPORT(int, posix_spawn_file_actions_addclose,
            (posix_spawn_file_actions_t * actions, int fd)) {
  const bool is_weirs_own = posix::is_known(fd) && !posix::is_weirs(fd);
  return is_weirs_own ? 0 : posix_spawn_file_actions_addclose(actions, fd);
}
WEIR_EXPORT(int, posix_spawn_file_actions_addclosefrom_np,
            (posix_spawn_file_actions_t * actions, int first)) {
  spawns_close_all = true;
  return posix_spawn_file_actions_addclosefrom_np(actions, first);
}

}  // namespace weir::preload
