#include "backends/shm/rendezvous.h"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "backends/shm/arena.h"
#include "core/transport/assert.h"
#include "core/transport/errors.h"

namespace weir::shm {
namespace {

// Linux's defaults.
constexpr std::uint16_t kFirstUnprivilegedPort = 1024;
constexpr std::uint32_t kFirstEphemeralPort = 32768;
constexpr std::uint32_t kEphemeralPorts = 28232;
constexpr std::size_t kMostPassedDescriptors = 253;

constexpr int kQuietly = MSG_DONTWAIT | MSG_NOSIGNAL;

std::string name_of(std::uint16_t port) { return "weir/port/" + std::to_string(port); }

// Calls bind() or connect() with an abstract name, and returns errno or 0.
int call_with_name(int (*call)(int, const sockaddr*, socklen_t), int socket,
                   const std::string& name) {
  sockaddr_un address{AF_UNIX, {}};
  name.copy(&address.sun_path[1], name.size());
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  return call(socket, reinterpret_cast<const sockaddr*>(&address), length) == 0 ? 0 : errno;
}

Status connect_to(int socket, const std::string& name) {
  const int number = call_with_name(::connect, socket, name);
  if (number == ECONNREFUSED || number == EAGAIN || number == EPROTOTYPE) {
    return transport::kRefused;
  }
  return number != 0 ? failure(number) : Status{};
}

Result<Descriptor> open_socket(Descriptors& descriptors) {
  return descriptors.open(
      [] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
}

// Room for all that can come beside a message.
struct alignas(cmsghdr) Ancillary {
  std::array<std::byte,
             CMSG_SPACE(kMostPassedDescriptors * sizeof(int)) + CMSG_SPACE(sizeof(ucred))>
      bytes{};
};

}  // namespace

Hello::Hello(Kind kind, std::span<const std::byte> data, const Address& sender,
             const Address& receiver)
    : kind(kind) {
  WEIR_ASSERT(data.size() <= private_data.size());
  std::ranges::copy(data, private_data.begin());
  std::memcpy(&from, sender.as_sockaddr(), sender.sockaddr_length());
  std::memcpy(&to, receiver.as_sockaddr(), receiver.sockaddr_length());
}

Result<Socket> Socket::bind(Descriptors& descriptors, std::uint16_t port) {
  if (port != 0 && port < kFirstUnprivilegedPort && geteuid() != 0) return kPortIsRoots;
  Result<Descriptor> opened = open_socket(descriptors);
  if (!opened) return opened.error();

  std::uint32_t start = 0;
  if (port == 0) static_cast<void>(getrandom(&start, sizeof start, GRND_NONBLOCK) > 0);
  for (std::uint32_t tries = 0; tries < (port == 0 ? kEphemeralPorts : 1); ++tries) {
    const auto free = static_cast<std::uint16_t>(
        kFirstEphemeralPort + (start % kEphemeralPorts + tries) % kEphemeralPorts);
    const std::uint16_t chosen = port == 0 ? free : port;
    const int number = call_with_name(::bind, **opened, name_of(chosen));
    if (number == 0) return Socket(descriptors, std::move(*opened), chosen);
    if (number != EADDRINUSE) return failure(number);
  }
  if (port == 0) return kNoFreePort;
  if (port >= kFirstUnprivilegedPort) return kPortInUse;

  // Any user can take any name. One who does so must not keep root off the port's other transports.
  Socket probe(descriptors, std::move(*opened));
  return probe.connect(port) ? kPortInUse : kPortIsSquatted;
}

// The kernel would close on this thread the descriptors of whatever is left unread. With
// credentials beside it, an empty message does not pass for the end.
Socket::~Socket() {
  if (!descriptor_) return;
  hang_up();
  const int yes = 1;
  setsockopt(*descriptor_, SOL_SOCKET, SO_PASSCRED, &yes, sizeof yes);
  for (Received left = receive();
       std::holds_alternative<Message>(left) || std::holds_alternative<Error>(left);) {
    left = receive();
  }
}

Result<Socket> Socket::listen(Descriptors& descriptors, const std::string& name) {
  constexpr int kBacklog = 16;
  Result<Descriptor> opened = open_socket(descriptors);
  if (!opened) return opened.error();
  if (const int number = call_with_name(::bind, **opened, name)) return failure(number);
  if (::listen(**opened, kBacklog) != 0) return failure(errno);
  return Socket(descriptors, std::move(*opened));
}

Result<Socket> Socket::dial(Descriptors& descriptors, const std::string& name) {
  Result<Descriptor> opened = open_socket(descriptors);
  const Status connected = opened ? connect_to(**opened, name) : opened.error();
  if (!connected) return connected.error();
  return Socket(descriptors, std::move(*opened));
}

Result<Socket> Socket::accept() {
  Result<Descriptor> accepted = descriptors_->open(
      [this] { return accept4(*descriptor_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); });
  if (!accepted) return accepted.error();
  return Socket(*descriptors_, std::move(*accepted));
}

Status Socket::connect(std::uint16_t port) {
  if (Status connected = connect_to(*descriptor_, name_of(port)); !connected) return connected;
  return may_peer_have(port) ? Status{} : kPortIsSquatted;
}

std::optional<uid_t> Socket::peer_user() const {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(*descriptor_, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) return std::nullopt;
  return peer.uid;
}

bool Socket::may_peer_have(std::uint16_t port) const {
  return port >= kFirstUnprivilegedPort || peer_user() == uid_t{0};
}

Status Socket::send(const Hello& hello, const Descriptor& arena) {
  iovec piece{const_cast<Hello*>(&hello), sizeof hello};
  Ancillary rights;
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  if (arena) {
    message.msg_control = rights.bytes.data();
    message.msg_controllen = CMSG_SPACE(sizeof(int));
    cmsghdr& header = *CMSG_FIRSTHDR(&message);
    header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    const int number = *arena;
    std::memcpy(CMSG_DATA(&header), &number, sizeof number);
  }
  if (sendmsg(*descriptor_, &message, kQuietly) >= 0) return {};
  return errno == EPIPE || errno == ECONNRESET ? kConnectorLeft : failure(errno);
}

Socket::Received Socket::receive() {
  Message received;
  iovec piece{&received.hello, sizeof received.hello};
  Ancillary rights;
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  message.msg_control = rights.bytes.data();
  message.msg_controllen = rights.bytes.size();

  const auto no_fork = descriptors_->delay_forks();
  // As in ring(). A peer that left messages unread is reported once, ahead of what it sent.
  const int saved = errno;
  const auto take = [&] {
    return syscall(SYS_recvmsg, *descriptor_, &message, kQuietly | MSG_CMSG_CLOEXEC);
  };
  long length = take();
  if (length < 0 && errno == ECONNRESET) length = take();
  const int error = std::exchange(errno, saved);
  if (length < 0) return error == EAGAIN ? Received(Nothing{}) : End{};

  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr;
       header = CMSG_NXTHDR(&message, header)) {
    if (header->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int number = 0;
      std::memcpy(&number, CMSG_DATA(header) + at, sizeof number);
      if (!received.arena && Arena::is_file(number)) {
        received.arena = descriptors_->adopt(number);
      } else {
        hang_up();  // Each costs a thread, so the peer may send no more.
        close_apart(number);
      }
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) return failure(EMFILE);
  if (length == 0 && message.msg_controllen == 0) return End{};
  const Hello& hello = received.hello;
  if (length != sizeof hello || hello.version != Hello::kVersion ||
      static_cast<bool>(received.arena) == (hello.kind == Hello::Kind::kRefuse)) {
    return kBadPeer;
  }
  return received;
}

// By syscall(), because a program's thread comes here, and send() is a cancellation point. If the
// socket is full, the peer has rings enough.
Status Socket::ring() {
  const char ring = 0;
  const int saved = errno;
  Status status;
  if (syscall(SYS_sendto, *descriptor_, &ring, 1, kQuietly, nullptr, 0) < 0 && errno != EAGAIN) {
    if (errno != EPIPE && errno != ECONNRESET) status = failure(errno);
    hang_up();
  }
  errno = saved;
  return status;
}

void Socket::hang_up() { shutdown(*descriptor_, SHUT_RDWR); }

}  // namespace weir::shm
