#include <netinet/in.h>
#include <sys/un.h>

#include "core/posix/blocking.h"
#include "core/posix/calls.h"
#include "core/posix/descriptor_limit.h"
#include "core/posix/direct.h"
#include "core/posix/direct_socket.h"
#include "core/posix/dispatch.h"
#include "core/posix/libc.h"
#include "core/posix/process.h"
#include "core/posix/reasons.h"
#include "core/posix/signals.h"
#include "core/posix/tcp_socket.h"
#include "core/settings/settings.h"
#include "core/socket/errors.h"

namespace weir::posix {
namespace {

constexpr int kTypeFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

bool is_tcp(int domain, int type, int protocol) {
  return (domain == AF_INET || domain == AF_INET6) && (type & ~kTypeFlags) == SOCK_STREAM &&
         (protocol == 0 || protocol == IPPROTO_TCP);
}

bool is_rdma_required() {
  if (is_inside()) return false;
  const Inside inside;
  return settings::current().require_rdma;
}

// The listener need not be one that Weir knows: it may have come from another program.
void track_accepted(int fd, const sockaddr* peer, socklen_t length) {
  const Inside inside;
  const Result<Address> given = Address::from_sockaddr(peer, length);
  if (!given && peer != nullptr && length >= sizeof(sa_family_t) && peer->sa_family == AF_UNIX)
    return;
  const Ends ends{local_address_of(fd), given ? *given : peer_address_of(fd)};
  if (ends.local.port() == 0) return;
  Process::get();
  const auto socket = std::make_shared<TcpSocket>();
  if (table::install(fd, socket)) socket->on_connected(bypass::Role::kAcceptor, ends);
}

int accept_by_kernel(int fd, sockaddr* address, socklen_t* length, int flags) {
  const socklen_t room = address != nullptr && length != nullptr ? *length : 0;
  const int accepted = with_free_descriptor([=] {
    return flags == 0 ? libc::accept(fd, address, length)
                      : libc::accept4(fd, address, length, flags);
  });
  if (accepted >= 0 && may_track(Face::kLibc)) {
    track_accepted(accepted, address, room != 0 ? std::min(room, *length) : 0);
  }
  return accepted;
}

Answer accept_directly(DirectSocket& listener, sockaddr* address, socklen_t* length, int flags) {
  if ((flags & ~kTypeFlags) != 0) return -EINVAL;
  DirectSocket::Accepted accepted;
  const Answer answer =
      persist({listener, kReadable}, [&] { return listener.accept(flags, accepted); });
  if (answer != 0) return answer;
  if (accepted.socket) {
    const Inside inside;
    if (!table::install(accepted.fd, accepted.socket)) {
      libc::close(accepted.fd);
      return -EMFILE;
    }
  } else {
    track_accepted(accepted.fd, accepted.peer.as_sockaddr(), accepted.peer.sockaddr_length());
  }
  const int error = address != nullptr ? copy_out(accepted.peer, address, length) : 0;
  if (error != 0) posix::close(accepted.fd);
  return error != 0 ? error : accepted.fd;
}

Answer connect_directly(DirectSocket& socket, const sockaddr* address, socklen_t length) {
  const Answer started = socket.connect(address, length);
  if (started != -EINPROGRESS && started != -EALREADY) return started;
  if (started == -EINPROGRESS && socket.wait_options().is_nonblocking) return started;
  const Answer answer = persist({socket, kWritable}, [&] { return socket.connect_result(); });
  return answer == -EAGAIN ? started : answer;
}

Answer connect_by_kernel(TcpSocket& socket, int fd, const sockaddr* address, socklen_t length) {
  const bool dissolves =
      address != nullptr && length >= sizeof(sa_family_t) && address->sa_family == AF_UNSPEC;
  if (dissolves) socket.dissolve();
  const int saved_errno = errno;
  const int result = from_libc(libc::connect(fd, address, length));
  errno = saved_errno;
  if (result != 0 && result != -EINPROGRESS && result != -EINTR) return result;
  const Inside inside;
  if (const Result<Address> peer = Address::from_sockaddr(address, length)) {
    socket.on_connected(bypass::Role::kConnector, {local_address_of(fd), *peer});
  }
  return result;
}

// librdmacm asks ibacm over a socket that it opens once, and waits for it without limit. A forked
// child would share that socket, and the program may close it. Refused, it asks the kernel.
bool is_call_to_ibacm(const sockaddr* address) {
  if (!is_inside() || address == nullptr) return false;
  return address->sa_family != AF_UNIX ||
         reinterpret_cast<const sockaddr_un*>(address)->sun_path[0] != '\0';
}

template <typename Call>
auto with_direct_socket(int fd, Call call) -> decltype(call(std::declval<DirectSocket&>())) {
  const table::Reference file = table::find(fd);
  if (file.as<DirectSocket>() == nullptr) return sockets::kNotOpen;
  return call(*file.as<DirectSocket>());
}

}  // namespace

int socket(int domain, int type, int protocol, Face face) {
  const auto kernel = [=] {
    return with_free_descriptor([=] { return libc::socket(domain, type, protocol); });
  };
  if (!is_tcp(domain, type, protocol)) {
    // Refused multipath, a program turns to plain TCP, which RDMA can carry.
    const bool evades_rdma = protocol == IPPROTO_MPTCP && is_rdma_required();
    if (face == Face::kLibc && !evades_rdma) return kernel();
    return to_libc(domain == AF_INET || domain == AF_INET6 ? -EPROTONOSUPPORT : -EAFNOSUPPORT);
  }
  if (!may_track(face)) return kernel();
  const bool is_direct = face == Face::kRsockets || is_rdma_required();
  if (is_direct && face == Face::kLibc && settings::current().has_bad_rules)
    return to_libc(-EINVAL);
  const int fd =
      face == Face::kLibc ? kernel() : to_libc(DirectSocket::make_descriptor(domain, face, type));
  if (fd < 0) return fd;
  const Inside inside;
  Process::get();
  if (is_direct) {
    const DirectOptions options(domain, face, (type & SOCK_NONBLOCK) != 0);
    table::install(fd, std::make_shared<DirectSocket>(options));
  } else {
    table::install(fd, std::make_shared<TcpSocket>());
  }
  return fd;
}

int bind(int fd, const sockaddr* address, socklen_t length) {
  return dispatch<DirectSocket>(
      fd, [=](DirectSocket& socket) { return socket.bind(address, length); },
      [=] { return libc::bind(fd, address, length); });
}

int listen(int fd, int backlog) {
  const int result = dispatch<DirectSocket>(
      fd, [=](DirectSocket& socket) { return socket.listen(backlog); },
      [=] { return libc::listen(fd, backlog); });
  const table::Reference file = table::find(fd);
  if (auto* const socket = file.as<TcpSocket>(); socket != nullptr && result == 0) {
    const Inside inside;
    socket->on_listening();
  }
  return result;
}

int accept4(int fd, sockaddr* address, socklen_t* length, int flags) {
  return dispatch<DirectSocket>(
      fd, [=](DirectSocket& socket) { return accept_directly(socket, address, length, flags); },
      [=] { return accept_by_kernel(fd, address, length, flags); });
}

int connect(int fd, const sockaddr* address, socklen_t length) {
  if (is_call_to_ibacm(address)) return to_libc(-ECONNREFUSED);
  return dispatch(
      fd,
      [=](Socket& socket) {
        return socket.kind() == File::Kind::kTcpSocket
                   ? connect_by_kernel(static_cast<TcpSocket&>(socket), fd, address, length)
                   : connect_directly(static_cast<DirectSocket&>(socket), address, length);
      },
      [=] { return libc::connect(fd, address, length); });
}

int shutdown(int fd, int how) {
  return dispatch(
      fd,
      [=](Socket& socket) {
        socket.use();
        return socket.shutdown(how);
      },
      [=] { return libc::shutdown(fd, how); });
}

int getsockname(int fd, sockaddr* address, socklen_t* length) {
  return dispatch<DirectSocket>(
      fd, [=](DirectSocket& socket) { return socket.name(false, address, length); },
      [=] { return libc::getsockname(fd, address, length); });
}

int getpeername(int fd, sockaddr* address, socklen_t* length) {
  return dispatch<DirectSocket>(
      fd, [=](DirectSocket& socket) { return socket.name(true, address, length); },
      [=] { return libc::getpeername(fd, address, length); });
}

int setsockopt(int fd, int level, int name, const void* value, socklen_t length) {
  return dispatch(
      fd,
      [=](Socket& socket) {
        socket.use();
        return socket.set_option(level, name, value, length);
      },
      [=] { return libc::setsockopt(fd, level, name, value, length); });
}

int getsockopt(int fd, int level, int name, void* value, socklen_t* length) {
  return dispatch(
      fd, [=](Socket& socket) { return socket.get_option(level, name, value, length); },
      [=] { return libc::getsockopt(fd, level, name, value, length); });
}

bool is_weirs(int fd) { return table::has_file(fd); }

bool is_direct(int fd) { return table::find(fd).as<DirectSocket>() != nullptr; }

bool is_known(int fd) { return table::peek(fd) != nullptr; }

Result<sockets::Settings> settings_of(int fd) {
  return with_direct_socket(fd, [](DirectSocket& socket) { return Result(socket.settings()); });
}

Status set_settings(int fd, const sockets::Settings& settings) {
  return with_direct_socket(fd,
                            [&](DirectSocket& socket) { return socket.set_settings(settings); });
}

Result<std::shared_ptr<sockets::Connection>> connection_of(int fd) {
  return with_direct_socket(fd, [](DirectSocket& socket) { return socket.connection(); });
}

}  // namespace weir::posix
