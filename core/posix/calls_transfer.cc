#include <sys/syscall.h>

#include <climits>
#include <cstring>
#include <type_traits>

#include "core/posix/blocking.h"
#include "core/posix/calls.h"
#include "core/posix/direct.h"
#include "core/posix/direct_socket.h"
#include "core/posix/dispatch.h"
#include "core/posix/libc.h"
#include "core/posix/life_cycle.h"
#include "core/posix/reasons.h"
#include "core/posix/signals.h"
#include "core/posix/tcp_socket.h"

namespace weir::posix {
namespace {

using enum Direction;

// What a bypass has no way to carry, and what does not read from the stream.
constexpr int kKernelsSendFlags = MSG_OOB | MSG_ZEROCOPY | MSG_FASTOPEN;
constexpr int kKernelsReceiveFlags = MSG_OOB | MSG_ERRQUEUE;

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

Answer send_and_signal(Socket& socket, Pieces& pieces, int flags) {
  const Answer answer = send_blocking(socket, pieces, flags);
  return answer ? Answer(signal_if_broken(*answer, flags)) : kAskKernel;
}

Answer send_vector(Socket& socket, const iovec* vector, std::size_t count, int flags,
                   int too_many = EINVAL) {
  if (const int error = check(vector, count, too_many)) return error;
  Pieces pieces({vector, count});
  return send_and_signal(socket, pieces, flags);
}

Answer receive_vector(Socket& socket, const iovec* vector, std::size_t count, int flags,
                      int too_many = EINVAL) {
  const bool discards = (flags & MSG_TRUNC) != 0;
  if (const int error = check(vector, count, too_many, !discards)) return error;
  Pieces pieces({vector, count});
  const iovec nowhere{nullptr, pieces.remaining()};
  if (discards) pieces = Pieces({&nowhere, 1});
  return receive_blocking(socket, pieces, flags);
}

bool is_empty(const iovec* pieces, int count) {
  return count >= 0 && check(pieces, static_cast<std::size_t>(count), EINVAL) == 0 &&
         Pieces({pieces, static_cast<std::size_t>(count)}).remaining() == 0;
}

bool is_tcp(int fd) { return table::find(fd).as<TcpSocket>() != nullptr; }

// Returns whether the call is now the kernel's to make, whatever bytes are left to be read.
bool gives_output_to_kernel(int fd, int flags, const msghdr* message = nullptr) {
  const bool has_control = message != nullptr && message->msg_controllen != 0;
  if (((flags & kKernelsSendFlags) == 0 && !has_control) || !is_tcp(fd)) return false;
  hand_to_kernel(fd, reasons::kNeedsKernel);
  return true;
}

bool is_kernels_to_receive(int fd, int flags) {
  return (flags & kKernelsReceiveFlags) != 0 && is_tcp(fd);
}

void hand_over_passed_descriptors(const msghdr* given) {
  if (given == nullptr || given->msg_controllen == 0 || given->msg_control == nullptr ||
      is_inside()) {
    return;
  }
  auto* const message = const_cast<msghdr*>(given);
  for (cmsghdr* header = CMSG_FIRSTHDR(message); header != nullptr;
       header = CMSG_NXTHDR(message, header)) {
    const auto offset = reinterpret_cast<char*>(header) - static_cast<char*>(message->msg_control);
    if (header->cmsg_len > message->msg_controllen - static_cast<std::size_t>(offset)) return;
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t end = sizeof(int); CMSG_LEN(end) <= header->cmsg_len; end += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + end - sizeof fd, sizeof fd);
      pass_to_stranger(fd);
    }
  }
}

// `move` transfers one message. The first one's failure is the call's.
template <typename Move>
int for_each_message(mmsghdr* messages, unsigned count, Move move) {
  const int saved_errno = errno;
  int done = 0;
  for (mmsghdr& message : std::span(messages, std::min<unsigned>(count, IOV_MAX))) {
    const ssize_t bytes = move(message.msg_hdr, done);
    if (bytes < 0 && done == 0) return -1;
    if (bytes < 0) break;
    message.msg_len = static_cast<unsigned>(bytes);
    ++done;
  }
  errno = saved_errno;
  return done;
}

// Goes on with a call that the direct path began. It takes over the reference.
template <auto kMove>
[[gnu::noinline]] ssize_t finish_transfer(table::Description* counted, iovec piece,
                                          std::size_t done, int flags) {
  table::Reference file(counted);
  const OnJump on_jump([&file] { file = {}; });
  Pieces pieces({&piece, 1});
  pieces.advance(done);
  return *kMove(*file.as<Socket>(), pieces, flags);
}

// What most calls on a direct socket come to: one buffer, and a connection that can serve it at
// once. Returns a count, -EAGAIN, or zero if nothing has happened.
template <typename Byte>
[[gnu::always_inline]] inline ssize_t by_direct_path(table::Description& description, int fd,
                                                     Byte* data, std::size_t size, int flags) {
  constexpr bool kSends = std::is_const_v<Byte>;
  constexpr int kKnownFlags = MSG_DONTWAIT | MSG_NOSIGNAL | (kSends ? MSG_MORE : MSG_WAITALL);
  DirectPath& path = description.paths.direct;
  if (!path.may_be_open() || (flags & ~kKnownFlags) != 0 || data == nullptr ||
      static_cast<ssize_t>(size) <= 0) {
    return 0;
  }
  pthread_testcancel();

  ssize_t done = 0;
  table::Description* unfinished = nullptr;
  {
    const BrieflyInside inside;
    sockets::Connection* const connection = path.take();
    if (connection == nullptr) return 0;
    if (table::peek(fd) == &description) [[likely]] {
      const std::span<Byte> piece(data, size);
      const Result<std::size_t> count = [&]() __attribute__((always_inline)) {
        if constexpr (kSends) {
          return connection->send(piece);
        } else {
          return connection->receive(piece);
        }
      }
      ();
      if (count) [[likely]] {
        done = static_cast<ssize_t>(*count);
        const bool wants_more = (kSends || (flags & MSG_WAITALL) != 0) && *count < size;
        if (wants_more && done != 0) {
          unfinished = table::refer_to(description).release();
          Interruptions::begin_early();
        }
      } else if (!kSends && count.error().code() == std::errc::operation_would_block &&
                 (path.is_nonblocking() || (flags & MSG_DONTWAIT) != 0)) {
        done = -EAGAIN;
      }
    }
    path.give_back(connection);
  }
  if (unfinished == nullptr) [[likely]] {
    return done;
  }
  constexpr auto kMove = kSends ? send_and_signal : receive_blocking;
  return finish_transfer<kMove>(unfinished, {const_cast<std::byte*>(data), size},
                                static_cast<std::size_t>(done), flags);
}

// A transfer of one buffer, on a descriptor that has a file.
template <typename Byte, typename Kernel>
[[gnu::noinline]] ssize_t transfer_one(table::Description& description, int fd, Byte* data,
                                       std::size_t size, int flags, Kernel kernel) {
  constexpr Direction kDirection = std::is_const_v<Byte> ? kOutput : kInput;
  ssize_t result = by_direct_path(description, fd, data, size, flags);
  if (result != 0) return to_libc<ssize_t>(result);
  if (transfer_by_kernel(description, fd, kDirection, kernel, result)) return result;
  const iovec piece{const_cast<std::byte*>(data), size};
  const auto call = [&](Socket& socket) {
    return kDirection == kOutput ? send_vector(socket, &piece, 1, flags)
                                 : receive_vector(socket, &piece, 1, flags);
  };
  return transfer_slowly(fd, kDirection, call, kernel);
}

// Whether the send is what connects a TCP socket.
bool opens_fast(int fd, int flags) {
  if ((flags & kKernelsSendFlags) != MSG_FASTOPEN || !is_tcp(fd)) return false;
  const Inside inside;
  return !needs_weir(fd) && peer_address_of(fd).port() == 0;
}

ssize_t after_fast_open(ssize_t result, int fd, const void* to, socklen_t length) {
  if (result < 0 && errno != EINPROGRESS && errno != EINTR) return result;
  const Inside inside;
  const table::Reference file = table::find(fd);
  const Result<Address> peer = Address::from_sockaddr(static_cast<const sockaddr*>(to), length);
  if (auto* const socket = file.as<TcpSocket>(); socket != nullptr && peer) {
    socket->on_connected(bypass::Role::kConnector, {local_address_of(fd), *peer});
  }
  return result;
}

// A direct socket has no Fast Open, so it connects first.
[[gnu::noinline]] int connect_first(int fd, const sockaddr* to, socklen_t length) {
  if (!is_direct(fd)) return 0;
  return posix::connect(fd, to, length) == 0 || errno == EISCONN ? 0 : -1;
}

}  // namespace

void on_alarm(int fd) {
  const table::Reference file = table::find(fd);
  if (auto* const socket = file.as<TcpSocket>()) socket->on_work();
}

ssize_t read(int fd, void* buffer, size_t size) {
  table::Description* const slot = table::peek(fd);
  if (!table::has_file(slot)) return libc::read(fd, buffer, size);
  if (size == 0) return table::find(fd).as<Socket>() != nullptr ? 0 : libc::read(fd, buffer, size);
  return transfer_one(*slot, fd, static_cast<std::byte*>(buffer), size, 0,
                      [=](int number) { return libc::read(number, buffer, size); });
}

ssize_t readv(int fd, const iovec* pieces, int count) {
  return transfer(
      fd, kInput,
      [=](Socket& socket) {
        if (is_empty(pieces, count)) return Answer(0);
        return receive_vector(socket, pieces, static_cast<unsigned>(count), 0);
      },
      [=](int number) { return libc::readv(number, pieces, count); });
}

ssize_t recvfrom(int fd, void* buffer, size_t size, int flags, sockaddr* from, socklen_t* length) {
  table::Description* const slot = table::peek(fd);
  const auto kernel = [=](int number) {
    return libc::recvfrom(number, buffer, size, flags, from, length);
  };
  if (!table::has_file(slot) || is_kernels_to_receive(fd, flags)) return kernel(fd);
  if ((flags & MSG_ERRQUEUE) != 0) flags |= MSG_DONTWAIT;
  const ssize_t count =
      transfer_one(*slot, fd, static_cast<std::byte*>(buffer), size, flags, kernel);
  if (count >= 0 && from != nullptr && length != nullptr) *length = 0;  // TCP names no sender.
  return count;
}

ssize_t recvmsg(int fd, msghdr* message, int flags) {
  const auto kernel = [=](int number) { return libc::recvmsg(number, message, flags); };
  if (!table::has_file(fd) || is_kernels_to_receive(fd, flags)) return kernel(fd);
  if ((flags & MSG_ERRQUEUE) != 0) flags |= MSG_DONTWAIT;
  return transfer(
      fd, kInput,
      [=](Socket& socket) -> Answer {
        if (message == nullptr) return -EFAULT;
        const Answer answer =
            receive_vector(socket, message->msg_iov, message->msg_iovlen, flags, EMSGSIZE);
        if (answer >= 0) {
          if (message->msg_name != nullptr) message->msg_namelen = 0;
          message->msg_controllen = 0;
          message->msg_flags = flags & MSG_CMSG_CLOEXEC;
        }
        return answer;
      },
      kernel);
}

int recvmmsg(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout) {
  const std::optional<Duration> limit = to_duration(timeout);
  if (!table::has_file(fd) || messages == nullptr || !limit) {
    return libc::recvmmsg(fd, messages, count, flags, timeout);
  }
  Wait wait(*limit);
  return for_each_message(messages, count, [&](msghdr& message, int done) {
    wait.update();  // As in Linux, it counts only between messages.
    if (done != 0 && wait.has_run_out()) return ssize_t{-1};
    const bool hurries = done != 0 && (flags & MSG_WAITFORONE) != 0;
    return posix::recvmsg(fd, &message, (flags & ~MSG_WAITFORONE) | (hurries ? MSG_DONTWAIT : 0));
  });
}

ssize_t write(int fd, const void* data, size_t size) {
  table::Description* const slot = table::peek(fd);
  const auto kernel = [=](int number) { return libc::write(number, data, size); };
  if (table::has_file(slot)) {
    return transfer_one(*slot, fd, static_cast<const std::byte*>(data), size, 0, kernel);
  }
  // A provider may write to its device, with locks held, where no thread may be cancelled.
  return is_inside() ? libc::syscall(SYS_write, fd, data, size) : kernel(fd);
}

ssize_t writev(int fd, const iovec* pieces, int count) {
  return transfer(
      fd, kOutput,
      [=](Socket& socket) {
        if (is_empty(pieces, count)) return Answer(0);
        return send_vector(socket, pieces, static_cast<unsigned>(count), 0);
      },
      [=](int number) { return libc::writev(number, pieces, count); });
}

// TCP ignores the address, unless the call is to connect.
ssize_t sendto(int fd, const void* data, size_t size, int flags, const sockaddr* to,
               socklen_t length) {
  table::Description* const slot = table::peek(fd);
  const auto kernel = [&](int number) {
    return libc::sendto(number, data, size, flags, to, length);
  };
  if (opens_fast(fd, flags)) return after_fast_open(kernel(fd), fd, to, length);
  if (!table::has_file(slot) || gives_output_to_kernel(fd, flags)) return kernel(fd);
  if ((flags & MSG_FASTOPEN) != 0 && connect_first(fd, to, length) != 0) return -1;
  flags &= ~MSG_FASTOPEN;
  return transfer_one(*slot, fd, static_cast<const std::byte*>(data), size, flags, kernel);
}

ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  const auto kernel = [&](int number) { return libc::sendmsg(number, message, flags); };
  if (!table::has_file(fd)) hand_over_passed_descriptors(message);
  if (message != nullptr && message->msg_controllen == 0 && opens_fast(fd, flags)) {
    return after_fast_open(kernel(fd), fd, message->msg_name, message->msg_namelen);
  }
  if (!table::has_file(fd) || gives_output_to_kernel(fd, flags, message)) return kernel(fd);
  if ((flags & MSG_FASTOPEN) != 0 && message != nullptr &&
      connect_first(fd, static_cast<sockaddr*>(message->msg_name), message->msg_namelen) != 0) {
    return -1;
  }
  flags &= ~MSG_FASTOPEN;
  return transfer(
      fd, kOutput,
      [=](Socket& socket) -> Answer {
        if (message == nullptr) return -EFAULT;
        return send_vector(socket, message->msg_iov, message->msg_iovlen, flags, EMSGSIZE);
      },
      kernel);
}

int sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags) {
  if (messages == nullptr || !table::was_ever_used()) {
    return libc::sendmmsg(fd, messages, count, flags);
  }
  if (!table::has_file(fd)) {
    for (const mmsghdr& message : std::span(messages, std::min<unsigned>(count, IOV_MAX))) {
      hand_over_passed_descriptors(&message.msg_hdr);
    }
    return libc::sendmmsg(fd, messages, count, flags);
  }
  bool was_cut = false;
  return for_each_message(messages, count, [&](msghdr& message, int) {
    const ssize_t sent = was_cut ? -1 : posix::sendmsg(fd, &message, flags);
    was_cut = sent < 0 || static_cast<std::size_t>(sent) <
                              Pieces({message.msg_iov, message.msg_iovlen}).remaining();
    return sent;
  });
}

}  // namespace weir::posix
