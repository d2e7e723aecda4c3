// libc's names for the other calls that take descriptors, so that a bypass gives up its own first.
#include <dirent.h>
#include <fcntl.h>
#include <sys/signalfd.h>

#include <cstdarg>
#include <cstdio>

#include "core/posix/descriptor_limit.h"
#include "core/posix/libc.h"
#include "tools/preload/export.h"

namespace weir::preload {

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier)
#define WEIR_TAKES_DESCRIPTOR(result, name, parameters, arguments)             \
  namespace {                                                                  \
  constinit posix::libc::Function<result parameters> libc_##name{#name};       \
  }                                                                            \
  WEIR_EXPORT(result, name, parameters) {                                      \
    return posix::with_free_descriptor([=] { return libc_##name arguments; }); \
  }

// The mode is there only with some flags. libc too reads it so.
#define WEIR_OPENS(name, parameters, ...)                                                      \
  namespace {                                                                                  \
  constinit posix::libc::Function<int parameters> libc_##name{#name};                          \
  }                                                                                            \
  WEIR_EXPORT(int, name, parameters) {                                                         \
    va_list rest;                                                                              \
    va_start(rest, flags);                                                                     \
    const mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(rest, mode_t) : 0;                   \
    va_end(rest);                                                                              \
    return posix::with_free_descriptor([=] { return libc_##name(__VA_ARGS__, flags, mode); }); \
  }

WEIR_OPENS(open, (const char* path, int flags, ...), path)
WEIR_OPENS(open64, (const char* path, int flags, ...), path)
WEIR_OPENS(openat, (int folder, const char* path, int flags, ...), folder, path)
WEIR_OPENS(openat64, (int folder, const char* path, int flags, ...), folder, path)

WEIR_TAKES_DESCRIPTOR(int, __open_2, (const char* path, int flags), (path, flags))
WEIR_TAKES_DESCRIPTOR(int, __open64_2, (const char* path, int flags), (path, flags))
WEIR_TAKES_DESCRIPTOR(int, __openat_2, (int at, const char* path, int flags), (at, path, flags))
WEIR_TAKES_DESCRIPTOR(int, __openat64_2, (int at, const char* path, int flags), (at, path, flags))
WEIR_TAKES_DESCRIPTOR(int, creat, (const char* path, mode_t mode), (path, mode))
WEIR_TAKES_DESCRIPTOR(FILE*, fopen, (const char* path, const char* mode), (path, mode))
WEIR_TAKES_DESCRIPTOR(FILE*, fopen64, (const char* path, const char* mode), (path, mode))
WEIR_TAKES_DESCRIPTOR(DIR*, opendir, (const char* path), (path))
WEIR_TAKES_DESCRIPTOR(int, pipe, (int* ends), (ends))
WEIR_TAKES_DESCRIPTOR(int, pipe2, (int* ends, int flags), (ends, flags))
WEIR_TAKES_DESCRIPTOR(int, socketpair, (int domain, int type, int protocol, int* ends),
                      (domain, type, protocol, ends))
WEIR_TAKES_DESCRIPTOR(int, eventfd, (unsigned count, int flags), (count, flags))
WEIR_TAKES_DESCRIPTOR(int, timerfd_create, (int clock, int flags), (clock, flags))
WEIR_TAKES_DESCRIPTOR(int, signalfd, (int fd, const sigset_t* mask, int flags), (fd, mask, flags))
WEIR_TAKES_DESCRIPTOR(int, inotify_init1, (int flags), (flags))
WEIR_TAKES_DESCRIPTOR(int, memfd_create, (const char* name, unsigned flags), (name, flags))
// NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier)

}  // namespace weir::preload
