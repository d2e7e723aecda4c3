#include "core/posix/kernel_tcp.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "core/posix/libc.h"

namespace weir::posix {
namespace {

using bypass::Pieces;

// The states of <netinet/tcp.h>, which cannot be included beside the kernel's tcp_info.
enum : std::uint8_t { kEstablished = 1, kFinWait1 = 4, kFinWait2 = 5, kCloseWait = 8 };

// Two readings of a count must agree before the queue between them is believed.
constexpr int kMostTries = 8;

constexpr ::linger kResetOnClose{1, 0};

template <typename Value>
Value get(int fd, int level, int name) {
  Value value{};
  socklen_t length = sizeof value;
  system_call(SYS_getsockopt, fd, level, name, &value, &length);
  return value;
}

template <typename Value>
void set(int fd, int level, int name, const Value& value) {
  system_call(SYS_setsockopt, fd, level, name, &value, sizeof value);
}

std::size_t queued(int fd, unsigned long request) {
  int bytes = 0;
  system_call(SYS_ioctl, fd, request, &bytes);
  return static_cast<std::size_t>(std::max(bytes, 0));
}

// The next pieces, of at most so many bytes, for sendmsg() and recvmsg().
class Message {
 public:
  Message(const Pieces& pieces, std::size_t most) : left_(most) {
    add({pieces.front().data(), pieces.front().size()});
    for (const iovec& piece : pieces.rest().first(std::min(pieces.rest().size(), kMost - 1))) {
      add(piece);
    }
    header.msg_iov = vector_.data();
    bytes = most - left_;
  }

  msghdr header{};
  std::size_t bytes;

 private:
  static constexpr std::size_t kMost = 64;

  void add(iovec piece) {
    piece.iov_len = std::min(piece.iov_len, left_);
    left_ -= piece.iov_len;
    vector_[header.msg_iovlen++] = piece;
  }

  std::array<iovec, kMost> vector_;
  std::size_t left_;
};

Error failure(long result) { return {static_cast<std::errc>(-result), "the TCP socket failed"}; }

}  // namespace

// A FIN that is seen first is behind all that is then counted.
KernelTcp::Sample KernelTcp::sample() {
  const std::uint32_t events = events_of(fd(), POLLIN | POLLOUT | POLLPRI | POLLRDHUP);
  has_urgent_data_ = (events & POLLPRI) != 0;
  // SO_RCVLOWAT hides bytes from poll(), so the queue is always asked for.
  return {.unread = queued(fd(), FIONREAD),
          .has_fin = (events & POLLRDHUP) != 0,
          .has_failed = (events & (POLLERR | POLLNVAL)) != 0,
          .is_closed = (events & POLLHUP) != 0,
          .is_writable = (events & POLLOUT) != 0};
}

std::optional<std::uint64_t> KernelTcp::bytes_read() {
  if (file_.paths().kernel.has_calls(Direction::kInput) || file_.has_kernel_entries()) {
    return std::nullopt;
  }
  auto info = get<tcp_info>(fd(), IPPROTO_TCP, TCP_INFO);
  for (int tries = 0; tries < kMostTries; ++tries) {
    const std::size_t unread = queued(fd(), FIONREAD);
    const std::uint64_t received = info.tcpi_bytes_received;
    info = get<tcp_info>(fd(), IPPROTO_TCP, TCP_INFO);
    const std::uint8_t state = info.tcpi_state;
    if (state != kEstablished && state != kFinWait1 && state != kFinWait2) break;
    if (info.tcpi_bytes_received == received) return received - unread;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> KernelTcp::bytes_written() {
  if (file_.paths().kernel.has_calls(Direction::kOutput) || file_.has_kernel_entries()) {
    return std::nullopt;
  }
  auto info = get<tcp_info>(fd(), IPPROTO_TCP, TCP_INFO);
  // Setting this sends what Nagle's rule or a cork holds back, which the ring's bytes would await.
  if (info.tcpi_notsent_bytes != 0) {
    const int before = get<int>(fd(), IPPROTO_TCP, TCP_NODELAY);
    for (const int value : {1, before}) set(fd(), IPPROTO_TCP, TCP_NODELAY, value);
  }
  const std::uint64_t syn = shared_.role == bypass::Role::kConnector ? 1 : 0;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const std::size_t unacknowledged = queued(fd(), SIOCOUTQ);
    const std::uint64_t acknowledged = info.tcpi_bytes_acked;
    info = get<tcp_info>(fd(), IPPROTO_TCP, TCP_INFO);
    if (info.tcpi_state != kEstablished && info.tcpi_state != kCloseWait) break;
    if (info.tcpi_bytes_acked == acknowledged) return acknowledged + unacknowledged - syn;
  }
  return std::nullopt;
}

Status KernelTcp::send(Pieces& pieces) {
  for (const std::size_t before = pieces.done();;) {
    const Message message(pieces, pieces.remaining());
    const long sent = system_call(SYS_sendmsg, fd(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    // The call can only return its count, so the error that it took must not leave a clean end.
    if (pieces.done() != 0 && sent < 0 && sent != -EAGAIN && sent != -EPIPE) reset();
    if (sent < 0) return pieces.done() != before && sent == -EAGAIN ? Status{} : failure(sent);
    pieces.advance(static_cast<std::size_t>(sent));
    if (pieces.remaining() == 0 || static_cast<std::size_t>(sent) < message.bytes) return {};
  }
}

Status KernelTcp::receive(Pieces& pieces, std::size_t most, int flags) {
  Message message(pieces, most);
  if (pieces.discards()) flags |= MSG_TRUNC;
  const long count = system_call(SYS_recvmsg, fd(), &message.header, flags | MSG_DONTWAIT);
  if (count < 0) return failure(count);
  pieces.advance(static_cast<std::size_t>(count));
  return {};
}

Status KernelTcp::receive(Pieces& pieces, std::size_t most) { return receive(pieces, most, 0); }

Status KernelTcp::peek(Pieces& pieces, std::size_t most) { return receive(pieces, most, MSG_PEEK); }

void KernelTcp::send_fin() {
  if (is_still_ours()) system_call(SYS_shutdown, fd(), SHUT_WR);
}

void KernelTcp::reset_on_close(bool resets) {
  if (resets == shared_.hides_linger || !is_still_ours()) return;
  if (resets) shared_.programs_linger = linger();
  shared_.hides_linger = resets;
  set(fd(), SOL_SOCKET, SO_LINGER, resets ? kResetOnClose : shared_.programs_linger);
}

::linger KernelTcp::linger() const {
  return shared_.hides_linger ? shared_.programs_linger
                              : get<::linger>(fd(), SOL_SOCKET, SO_LINGER);
}

void KernelTcp::on_linger_changed() {
  if (std::exchange(shared_.hides_linger, false)) reset_on_close(true);
}

void KernelTcp::reset() {
  if (is_still_ours()) reset(fd());
}

// The shutdown fails, but leaves the socket as a reset from the peer does. A connection that had
// ended has no error to report, so its reads must go on failing, and not find a clean end.
void KernelTcp::reset(int fd) {
  const sockaddr nowhere{.sa_family = AF_UNSPEC, .sa_data = {}};
  system_call(SYS_connect, fd, &nowhere, sizeof nowhere);
  if ((events_of(fd, 0) & POLLERR) != 0) system_call(SYS_shutdown, fd, SHUT_RDWR);
}

}  // namespace weir::posix
