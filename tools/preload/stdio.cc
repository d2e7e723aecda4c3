// stdio calls the kernel directly, so a connection that it is given must be the kernel's to carry.
#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "tools/posix/libc.h"
#include "tools/posix/life_cycle.h"
#include "tools/preload/export.h"

namespace weir::preload {
namespace {

WEIR_LIBC(fdopen, FILE*(int, const char*));
WEIR_LIBC(fclose, int(FILE*));
WEIR_LIBC(freopen, FILE*(const char*, const char*, FILE*));

constinit posix::libc::Function<int(int, int, const char*, va_list)> print{"__vdprintf_chk"};

// `checks` is above zero for a fortified call.
int print_to(int fd, int checks, const char* format, va_list arguments) {
  posix::hand_to_kernel(fd);
  return print(fd, checks, format, arguments);
}

void forget(FILE* stream) {
  const int saved_errno = errno;
  posix::forget(fileno_unlocked(stream));
  errno = saved_errno;
}

}  // namespace

WEIR_EXPORT(FILE*, fdopen, (int fd, const char* mode)) {
  posix::hand_to_kernel(fd);
  return fdopen(fd, mode);
}

WEIR_EXPORT(int, fclose, (FILE * stream)) {
  forget(stream);
  return fclose(stream);
}

WEIR_EXPORT(FILE*, freopen, (const char* path, const char* mode, FILE* stream)) {
  forget(stream);
  return freopen(path, mode, stream);
}
WEIR_EXPORT(FILE*, freopen64, (const char* path, const char* mode, FILE* stream)) {
  return weir_freopen(path, mode, stream);
}

WEIR_EXPORT(int, vdprintf, (int fd, const char* format, va_list arguments)) {
  return print_to(fd, 0, format, arguments);
}
WEIR_EXPORT(int, __vdprintf_chk, (int fd, int checks, const char* format, va_list arguments)) {
  return print_to(fd, checks, format, arguments);
}

WEIR_EXPORT(int, dprintf, (int fd, const char* format, ...)) {
  va_list arguments;
  va_start(arguments, format);
  const int result = print_to(fd, 0, format, arguments);
  va_end(arguments);
  return result;
}
WEIR_EXPORT(int, __dprintf_chk, (int fd, int checks, const char* format, ...)) {
  va_list arguments;
  va_start(arguments, format);
  const int result = print_to(fd, checks, format, arguments);
  va_end(arguments);
  return result;
}

}  // namespace weir::preload
