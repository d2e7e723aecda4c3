#include <sys/syscall.h>

#include <climits>
#include <cstring>

#include "tools/posix/calls.h"
#include "tools/posix/dispatch.h"
#include "tools/posix/lane_transfer.h"
#include "tools/posix/libc.h"
#include "tools/posix/life_cycle.h"
#include "tools/posix/signals.h"

namespace weir::posix {
namespace {

// What the kernel would say of these buffers before it looked at the socket.
int check(const iovec* pieces, std::size_t count, int too_many, bool are_used = true) {
  if (count > IOV_MAX) return -too_many;
  if (count != 0 && pieces == nullptr) return -EFAULT;
  for (const iovec& piece : std::span(pieces, count)) {
    if (piece.iov_len > SSIZE_MAX) return -EINVAL;
    if (are_used && piece.iov_len != 0 && piece.iov_base == nullptr) return -EFAULT;
  }
  return 0;
}

// For a socket that became the kernel's in the middle of a call.
template <typename Move>
ssize_t finish_in_kernel(Pieces& pieces, Move move) {
  while (pieces.remaining() != 0) {
    const Bytes piece = pieces.front();
    const ssize_t count = move(piece);
    if (count > 0) pieces.advance(static_cast<std::size_t>(count));
    if (count != static_cast<ssize_t>(piece.size())) break;
  }
  return static_cast<ssize_t>(pieces.done());
}

// On a relay these go by read() and write(), which may be all that a seccomp filter allows.
bool is_plain(const iovec* vector, std::size_t count, int flags) {
  return count == 1 && flags == 0 && vector->iov_len != 0;
}

// The end of a relay is a Unix socket, which minds addresses and flags that TCP does not.
Answer send_message(Socket& socket, int fd, const iovec* vector, std::size_t count, int flags,
                    int too_many = EINVAL) {
  if (const int error = check(vector, count, too_many)) return error;
  Pieces pieces({vector, count});
  const Answer answer = send_on(socket, fd, pieces, flags);
  if (answer || socket.stage() != Socket::Stage::kRelayed) return answer;
  if ((flags & MSG_OOB) != 0) return -EOPNOTSUPP;
  if (is_plain(vector, count, flags)) {
    return from_libc(libc::write(fd, vector->iov_base, vector->iov_len));
  }
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(vector);
  message.msg_iovlen = count;
  return from_libc(libc::sendmsg(fd, &message, flags));
}

Answer receive_message(Socket& socket, int fd, const iovec* vector, std::size_t count, int flags,
                       int too_many = EINVAL) {
  if (const int error = check(vector, count, too_many, (flags & MSG_TRUNC) == 0)) return error;
  if ((flags & MSG_ERRQUEUE) != 0) {
    return socket.stage() == Socket::Stage::kTcp ? kAskKernel : Answer(-EAGAIN);
  }
  Pieces pieces({vector, count});
  const Answer answer = receive_on(socket, fd, pieces, flags);
  if (answer || socket.stage() != Socket::Stage::kRelayed) return answer;
  if (is_plain(vector, count, flags)) {
    return from_libc(libc::read(fd, vector->iov_base, vector->iov_len));
  }
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(vector);
  message.msg_iovlen = count;
  return from_libc(libc::recvmsg(fd, &message, flags));
}

bool is_empty(const iovec* pieces, int count) {
  return count >= 0 && check(pieces, static_cast<std::size_t>(count), EINVAL) == 0 &&
         Pieces({pieces, static_cast<std::size_t>(count)}).remaining() == 0;
}

template <typename Visit>
void for_each_passed_descriptor(const msghdr& message, Visit visit) {
  auto* const mutable_message = const_cast<msghdr*>(&message);
  for (cmsghdr* header = CMSG_FIRSTHDR(mutable_message); header != nullptr;
       header = CMSG_NXTHDR(mutable_message, header)) {
    const auto offset = reinterpret_cast<char*>(header) - static_cast<char*>(message.msg_control);
    if (header->cmsg_len > message.msg_controllen - static_cast<std::size_t>(offset)) return;
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t end = sizeof(int); CMSG_LEN(end) <= header->cmsg_len; end += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + end - sizeof fd, sizeof fd);
      visit(fd);
    }
  }
}

bool passes_descriptors(const msghdr* message) {
  return message != nullptr && message->msg_controllen != 0 && message->msg_control != nullptr &&
         !is_inside();
}

// A connection that is passed to another process is relayed, as for a fork.
ssize_t sendmsg_by_kernel(int fd, const msghdr* message, int flags) {
  if (passes_descriptors(message)) for_each_passed_descriptor(*message, share);
  return libc::sendmsg(fd, message, flags);
}

ssize_t recvmsg_by_kernel(int fd, msghdr* message, int flags) {
  const ssize_t count = libc::recvmsg(fd, message, flags);
  if (count >= 0 && passes_descriptors(message)) for_each_passed_descriptor(*message, adopt);
  return count;
}

// `move` transfers one message. The first one's failure is the call's.
template <typename Move>
Answer for_each_message(Socket& socket, mmsghdr* messages, unsigned count, Move move) {
  if (socket.stage() == Socket::Stage::kTcp || messages == nullptr) return kAskKernel;
  ssize_t done = 0;
  for (mmsghdr& message : std::span(messages, std::min<unsigned>(count, IOV_MAX))) {
    const ssize_t bytes = move(message.msg_hdr, done);
    if (bytes < 0) return done != 0 ? done : -errno;
    message.msg_len = static_cast<unsigned>(bytes);
    ++done;
  }
  return done;
}

[[gnu::noinline]] ssize_t long_read(int fd, std::byte* buffer, size_t size, int /*flags*/) {
  const iovec piece{buffer, size};
  return dispatch(
      fd, [&](Socket& socket) { return size == 0 ? 0 : receive_message(socket, fd, &piece, 1, 0); },
      [=] { return libc::read(fd, buffer, size); });
}

[[gnu::noinline]] ssize_t long_recv(int fd, std::byte* buffer, size_t size, int flags) {
  const iovec piece{buffer, size};
  return dispatch(
      fd, [&](Socket& socket) { return receive_message(socket, fd, &piece, 1, flags); },
      [=] { return libc::recvfrom(fd, buffer, size, flags, nullptr, nullptr); });
}

// TCP names no sender.
[[gnu::noinline]] ssize_t recvfrom_nobody(table::Description& description, int fd,
                                          std::byte* buffer, size_t size, int flags,
                                          socklen_t& length) {
  const ssize_t count = transfer<long_recv>(description, fd, buffer, size, flags);
  if (count >= 0) length = 0;
  return count;
}

[[gnu::noinline]] ssize_t long_write(int fd, const std::byte* data, size_t size, int /*flags*/) {
  const iovec piece{const_cast<std::byte*>(data), size};
  return dispatch(
      fd, [&](Socket& socket) { return send_message(socket, fd, &piece, 1, 0); },
      [=] { return libc::write(fd, data, size); });
}

[[gnu::noinline]] ssize_t long_send(int fd, const std::byte* data, size_t size, int flags) {
  const iovec piece{const_cast<std::byte*>(data), size};
  return dispatch(
      fd, [&](Socket& socket) { return send_message(socket, fd, &piece, 1, flags); },
      [=] { return libc::sendto(fd, data, size, flags, nullptr, 0); });
}

[[gnu::noinline]] ssize_t connect_and_send(int fd, const std::byte* data, size_t size, int flags,
                                           const sockaddr* to, socklen_t length) {
  return dispatch(
      fd,
      [=](Socket& socket) -> Answer {
        if (socket.stage() == Socket::Stage::kTcp) return kAskKernel;
        const bool connects = socket.stage() == Socket::Stage::kFresh;
        if (connects && posix::connect(fd, to, length) != 0) return -errno;
        return from_libc(long_send(fd, data, size, flags & ~MSG_FASTOPEN));
      },
      [=] { return libc::sendto(fd, data, size, flags, to, length); });
}

}  // namespace

ssize_t signal_if_broken(ssize_t result, int flags) {
  if (result == -EPIPE && (flags & MSG_NOSIGNAL) == 0) raise(SIGPIPE);
  return result;
}

Answer send_on(Socket& socket, int fd, Pieces& pieces, int flags) {
  socket.use();
  if (const Answer answer = socket.send(pieces, flags)) return signal_if_broken(*answer, flags);
  if (pieces.done() == 0) return kAskKernel;
  return finish_in_kernel(pieces, [&](Bytes piece) {
    return libc::sendto(fd, piece.data(), piece.size(), flags | MSG_NOSIGNAL, nullptr, 0);
  });
}

Answer receive_on(Socket& socket, int fd, Pieces& pieces, int flags) {
  socket.use();
  const Answer answer = socket.receive(pieces, flags);
  if (answer || pieces.done() == 0) return answer;
  return finish_in_kernel(pieces, [&](Bytes piece) {
    return libc::recvfrom(fd, piece.data(), piece.size(), flags, nullptr, nullptr);
  });
}

ssize_t read(int fd, void* buffer, size_t size) {
  table::Description* const slot = table::peek(fd);
  if (!table::has_file(slot)) return libc::read(fd, buffer, size);
  return transfer<long_read>(*slot, fd, static_cast<std::byte*>(buffer), size, 0);
}

ssize_t readv(int fd, const iovec* pieces, int count) {
  return dispatch(
      fd,
      [=](Socket& socket) {
        if (is_empty(pieces, count)) return Answer(0);
        return receive_message(socket, fd, pieces, static_cast<unsigned>(count), 0);
      },
      [=] { return libc::readv(fd, pieces, count); });
}

ssize_t recvfrom(int fd, void* buffer, size_t size, int flags, sockaddr* from, socklen_t* length) {
  table::Description* const slot = table::peek(fd);
  if (!table::has_file(slot)) return libc::recvfrom(fd, buffer, size, flags, from, length);
  auto* const bytes = static_cast<std::byte*>(buffer);
  if (from == nullptr || length == nullptr)
    return transfer<long_recv>(*slot, fd, bytes, size, flags);
  return recvfrom_nobody(*slot, fd, bytes, size, flags, *length);
}

ssize_t recvmsg(int fd, msghdr* message, int flags) {
  return dispatch(
      fd,
      [=](Socket& socket) -> Answer {
        if (message == nullptr) return -EFAULT;
        const Answer answer =
            receive_message(socket, fd, message->msg_iov, message->msg_iovlen, flags, EMSGSIZE);
        if (answer >= 0) {
          if (message->msg_name != nullptr) message->msg_namelen = 0;
          message->msg_controllen = 0;
          message->msg_flags = flags & MSG_CMSG_CLOEXEC;
        }
        return answer;
      },
      [=] { return recvmsg_by_kernel(fd, message, flags); });
}

int recvmmsg(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout) {
  return dispatch(
      fd,
      [=](Socket& socket) -> Answer {
        const std::optional<Duration> limit = to_duration(timeout);
        if (!limit) return -EINVAL;
        Patience patience(*limit);
        return for_each_message(socket, messages, count, [&](msghdr& message, ssize_t done) {
          patience.update();  // As in Linux, it counts only between messages.
          if (done != 0 && patience.has_run_out()) return ssize_t{-1};
          const bool hurries = done != 0 && (flags & MSG_WAITFORONE) != 0;
          return posix::recvmsg(fd, &message,
                                (flags & ~MSG_WAITFORONE) | (hurries ? MSG_DONTWAIT : 0));
        });
      },
      [=] { return libc::recvmmsg(fd, messages, count, flags, timeout); });
}

ssize_t write(int fd, const void* data, size_t size) {
  table::Description* const slot = table::peek(fd);
  if (table::has_file(slot)) {
    return transfer<long_write>(*slot, fd, static_cast<const std::byte*>(data), size, 0);
  }
  // A provider may write to its device, with locks held, where no thread may be cancelled.
  return is_inside() ? libc::syscall(SYS_write, fd, data, size) : libc::write(fd, data, size);
}

ssize_t writev(int fd, const iovec* pieces, int count) {
  return dispatch(
      fd,
      [=](Socket& socket) {
        if (is_empty(pieces, count)) return Answer(0);
        return send_message(socket, fd, pieces, static_cast<unsigned>(count), 0);
      },
      [=] { return libc::writev(fd, pieces, count); });
}

ssize_t sendto(int fd, const void* data, size_t size, int flags, const sockaddr* to,
               socklen_t length) {
  table::Description* const slot = table::peek(fd);
  if (!table::has_file(slot)) return libc::sendto(fd, data, size, flags, to, length);
  const auto* const bytes = static_cast<const std::byte*>(data);
  if ((flags & MSG_FASTOPEN) != 0) return connect_and_send(fd, bytes, size, flags, to, length);
  return transfer<long_send>(*slot, fd, bytes, size, flags);  // TCP ignores the address.
}

ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  return dispatch(
      fd,
      [=](Socket& socket) -> Answer {
        if (message == nullptr) return -EFAULT;
        return send_message(socket, fd, message->msg_iov, message->msg_iovlen, flags, EMSGSIZE);
      },
      [=] { return sendmsg_by_kernel(fd, message, flags); });
}

int sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags) {
  return dispatch(
      fd,
      [=](Socket& socket) {
        bool was_cut = false;
        return for_each_message(socket, messages, count, [&](msghdr& message, ssize_t) {
          const ssize_t sent = was_cut ? -1 : posix::sendmsg(fd, &message, flags);
          was_cut = sent < 0 || static_cast<std::size_t>(sent) <
                                    Pieces({message.msg_iov, message.msg_iovlen}).remaining();
          return sent;
        });
      },
      [=] { return libc::sendmmsg(fd, messages, count, flags); });
}

}  // namespace weir::posix
