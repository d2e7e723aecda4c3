// sendfile and splice. They copy, and take from their source only what the other side accepts.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "core/posix/blocking.h"
#include "core/posix/calls.h"
#include "core/posix/direct_socket.h"
#include "core/posix/dispatch.h"
#include "core/posix/libc.h"
#include "core/posix/life_cycle.h"
#include "core/posix/reasons.h"

namespace weir::posix {
namespace {

using Buffer = std::array<std::byte, std::size_t{16} * 1024>;  // It is on the program's stack.

constexpr std::size_t kMostAtOnce = 0x7ffff000;  // Linux's limit on any transfer.

// Zero if `fd` is open for that, and is a pipe or is not as `is_pipe` says.
int check(int fd, int forbidden_mode, bool is_pipe) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return -errno;
  if ((libc::fcntl(fd, F_GETFL) & O_ACCMODE) == forbidden_mode) return -EBADF;
  const bool has_offsets =
      S_ISREG(status.st_mode) || S_ISBLK(status.st_mode) || S_ISCHR(status.st_mode);
  return (is_pipe ? S_ISFIFO(status.st_mode) : has_offsets) ? 0 : -EINVAL;
}

// Waits for a pipe, unless it or the call is non-blocking.
int wait_for(int pipe, short event, unsigned flags) {
  if (events_of(pipe, static_cast<std::uint32_t>(event)) != 0) return 0;
  if ((flags & SPLICE_F_NONBLOCK) != 0 || (libc::fcntl(pipe, F_GETFL) & O_NONBLOCK) != 0) {
    return -EAGAIN;
  }
  pollfd entry{pipe, event, 0};
  return std::min(from_libc(libc::poll(&entry, 1, -1)), 0);
}

// The socket may become the kernel's at any moment, so each part is a call of its own.
ssize_t send_bytes(int fd, Bytes bytes, int flags) {
  const int saved_errno = errno;
  const ssize_t sent = from_libc(posix::sendto(fd, bytes.data(), bytes.size(), flags, nullptr, 0));
  errno = saved_errno;
  return sent;
}

Answer send_file(Socket& socket, int out, int in, off_t* offset, std::size_t size) {
  if (socket.side() == Side::kKernel) return kAskKernel;
  if (const int error = check(in, O_WRONLY, false)) {
    return error == -EINVAL && offset != nullptr && lseek(in, 0, SEEK_CUR) < 0 ? -ESPIPE : error;
  }
  const off_t start = offset != nullptr ? *offset : lseek(in, 0, SEEK_CUR);
  if (start < 0 || size > SSIZE_MAX) return -EINVAL;

  Buffer buffer;
  ssize_t done = 0;
  ssize_t last = 0;
  for (size = std::min(size, kMostAtOnce); size != 0; size -= static_cast<std::size_t>(last)) {
    const ssize_t count =
        from_libc(pread(in, buffer.data(), std::min(size, buffer.size()), start + done));
    const Bytes bytes(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    last = count <= 0 ? count : send_bytes(out, bytes, done != 0 ? MSG_NOSIGNAL : 0);
    if (last > 0) done += last;
    if (last <= 0 || last != count) break;
  }
  if (offset != nullptr) {
    *offset = start + done;
  } else {
    lseek(in, start + done, SEEK_SET);
  }
  return done != 0 ? done : last;
}

Answer from_pipe(int pipe, DirectSocket& socket, int out, std::size_t size, unsigned flags) {
  if (const int error = check(pipe, O_WRONLY, true)) return error;
  if (const int error = wait_for(pipe, POLLIN, flags)) return error;
  Buffer buffer;
  ssize_t done = 0;
  do {
    const Answer room = persist({socket, kWritable}, [&] { return socket.room(); });
    if (!room || *room < 0) {
      if (done != 0) break;
      return room ? Answer(signal_if_broken(*room, 0)) : kAskKernel;
    }
    const std::size_t most = std::min({size, buffer.size(), static_cast<std::size_t>(*room)});
    const ssize_t count = from_libc(libc::read(pipe, buffer.data(), most));
    const Bytes bytes(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    const ssize_t sent = count <= 0 ? count : send_bytes(out, bytes, 0);
    if (sent <= 0) return done != 0 ? done : sent;
    done += sent;
    size -= static_cast<std::size_t>(sent);
  } while (size != 0 && (events_of(pipe, POLLIN) & POLLIN) != 0);
  return done;
}

// A pipe that polls as writable has room for PIPE_BUF bytes.
Answer to_pipe(Socket& socket, int pipe, std::size_t size, unsigned flags) {
  if (const int error = check(pipe, O_RDONLY, true)) return error;
  if (const int error = wait_for(pipe, POLLOUT, flags)) return error;
  std::array<std::byte, PIPE_BUF> buffer;
  ssize_t done = 0;
  do {
    iovec piece{buffer.data(), std::min(size, buffer.size())};
    Pieces room({&piece, 1});
    const Answer count = receive_blocking(socket, room, MSG_PEEK | (done != 0 ? MSG_DONTWAIT : 0));
    if (!count || *count <= 0) return done != 0 ? done : count;
    const ssize_t written =
        from_libc(libc::write(pipe, buffer.data(), static_cast<std::size_t>(*count)));
    if (written <= 0) return done != 0 ? done : written;
    piece.iov_len = static_cast<std::size_t>(written);
    Pieces taken({&piece, 1});
    if (!socket.receive(taken, MSG_DONTWAIT))
      libc::read(socket.number(), buffer.data(), piece.iov_len);
    done += written;
    size -= piece.iov_len;
  } while (size != 0 && events_of(pipe, POLLOUT) == POLLOUT);
  return done;
}

}  // namespace

ssize_t sendfile(int out, int in, off_t* offset, size_t size) {
  if (table::has_file(in) && !table::has_file(out) && offset == nullptr) {
    return posix::splice(in, nullptr, out, nullptr, size, 0);
  }
  return transfer(
      out, Direction::kOutput,
      [=](Socket& socket) { return send_file(socket, out, in, offset, size); },
      [=](int number) { return libc::sendfile(number, in, offset, size); });
}

// A TCP socket goes back to the kernel, which moves pages without a copy.
ssize_t splice(int in, off_t* in_offset, int out, off_t* out_offset, size_t size, unsigned flags) {
  const bool receives = table::has_file(in);
  hand_to_kernel(receives ? in : out, reasons::kNeedsKernel);
  return dispatch(
      receives ? in : out,
      [=](Socket& socket) -> Answer {
        // The kernel has the right words for whatever is wrong with the arguments.
        if (socket.side() == Side::kKernel || size == 0 || in_offset != nullptr ||
            out_offset != nullptr) {
          return kAskKernel;
        }
        if (receives) return to_pipe(socket, out, size, flags);
        if (socket.kind() != File::Kind::kDirectSocket) return kAskKernel;
        return from_pipe(in, static_cast<DirectSocket&>(socket), out, size, flags);
      },
      [=] { return libc::splice(in, in_offset, out, out_offset, size, flags); });
}

}  // namespace weir::posix
