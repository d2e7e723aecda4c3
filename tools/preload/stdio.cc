// stdio calls the kernel directly, so a connection that it is given goes back to TCP. Where that is
// not enough, for unread bypass bytes or a direct socket, it gets a stream that calls Weir.
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdio>

#include "core/posix/calls.h"
#include "core/posix/direct.h"
#include "core/posix/libc.h"
#include "core/posix/life_cycle.h"
#include "core/posix/reasons.h"
#include "core/posix/signals.h"
#include "tools/preload/export.h"
#include "tools/preload/streams.h"

namespace weir::preload {
namespace {

WEIR_LIBC(fdopen, FILE*(int, const char*));
WEIR_LIBC(fclose, int(FILE*));
WEIR_LIBC(freopen, FILE*(const char*, const char*, FILE*));

constinit posix::libc::Function<int(int, int, const char*, va_list)> print{"__vdprintf_chk"};

int fd_in(void* cookie) { return static_cast<int>(reinterpret_cast<std::intptr_t>(cookie)); }

ssize_t write_all(void* cookie, const char* data, size_t size) {
  size_t done = 0;
  for (ssize_t count = 0; done < size; done += static_cast<size_t>(count)) {
    count = posix::write(fd_in(cookie), data + done, size - done);
    if (count < 0) break;
  }
  return static_cast<ssize_t>(done);
}

FILE* open_stream(int fd, const char* mode, bool closes = true) {
  const cookie_io_functions_t calls{
      .read = [](void* cookie, char* room,
                 size_t size) { return posix::read(fd_in(cookie), room, size); },
      .write = write_all,
      .seek =
          [](void* cookie, off64_t* offset, int whence) {
            *offset = lseek(fd_in(cookie), *offset, whence);
            return *offset < 0 ? -1 : 0;
          },
      .close = closes ? +[](void* cookie) { return posix::close(fd_in(cookie)); } : nullptr};
  FILE* const stream = fopencookie(reinterpret_cast<void*>(std::intptr_t{fd}), mode, calls);
  if (stream != nullptr) stream->_fileno = fd;  // For fileno().
  return stream;
}

// `checks` is above zero for a fortified call.
int print_to(int fd, int checks, const char* format, va_list arguments) {
  posix::hand_to_kernel(fd, posix::reasons::kStdio);
  if (!posix::needs_weir(fd)) return print(fd, checks, format, arguments);
  FILE* const stream = open_stream(fd, "w", false);
  if (stream == nullptr) return -1;
  const int count = vfprintf(stream, format, arguments);
  return fclose(stream) == 0 ? count : -1;
}

void forget(FILE* stream) {
  const int saved_errno = errno;
  const int fd = fileno_unlocked(stream);
  if (posix::needs_weir(fd)) fflush(stream);
  posix::forget(fd);
  errno = saved_errno;
}

}  // namespace

// Whoever kept a pointer to the old stream gets an error from it, and not the bytes behind a gap.
int follow_standard_stream(int fd) {
  static constinit std::array<FILE*, 3> replaced{};
  if (fd < 0 || fd > STDERR_FILENO || posix::is_in_handler() || !posix::needs_weir(fd) ||
      posix::is_borrowing_memory() || (fd != STDIN_FILENO && !posix::is_direct(fd))) {
    return fd;
  }
  FILE*& standard = fd == STDIN_FILENO ? stdin : fd == STDOUT_FILENO ? stdout : stderr;
  if (standard == replaced.at(static_cast<size_t>(fd)) || fileno(standard) != fd) return fd;
  FILE* const stream = open_stream(fd, fd == STDIN_FILENO ? "r" : "w");
  if (stream == nullptr) return fd;
  if (fd == STDERR_FILENO) setvbuf(stream, nullptr, _IONBF, 0);
  standard->_fileno = -1;
  standard = replaced.at(static_cast<size_t>(fd)) = stream;
  return fd;
}

WEIR_EXPORT(FILE*, fdopen, (int fd, const char* mode)) {
  posix::hand_to_kernel(fd, posix::reasons::kStdio);
  return posix::needs_weir(fd) ? open_stream(fd, mode) : fdopen(fd, mode);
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
