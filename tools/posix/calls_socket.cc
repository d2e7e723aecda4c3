#include <netinet/in.h>

#include "core/settings/settings.h"
#include "core/socket/errors.h"
#include "tools/posix/calls.h"
#include "tools/posix/dispatch.h"
#include "tools/posix/libc.h"
#include "tools/posix/life_cycle.h"
#include "tools/posix/process.h"
#include "tools/posix/rdma.h"
#include "tools/posix/signals.h"

namespace weir::posix {
namespace {

bool is_tcp(int domain, int type, int protocol) {
  return (domain == AF_INET || domain == AF_INET6) &&
         (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
         (protocol == 0 || protocol == IPPROTO_TCP);
}

bool is_rdma_required() {
  if (is_inside()) return false;
  const Inside inside;
  return settings::current().require_rdma;
}

template <typename Call>
auto with_socket(int fd, Call call) -> decltype(call(std::declval<Socket&>())) {
  const table::Reference file = table::find(fd);
  if (file.as<Socket>() == nullptr) return sockets::kNotOpen;
  const Inside inside;
  return call(*file.as<Socket>());
}

}  // namespace

int socket(int domain, int type, int protocol, Paths paths) {
  const bool needs_rdma = paths == Paths::kRdmaOnly;
  if (!is_tcp(domain, type, protocol)) {
    // Refused multipath, a program turns to plain TCP, which RDMA can carry.
    const bool evades_rdma = protocol == IPPROTO_MPTCP && is_rdma_required();
    if (!needs_rdma && !evades_rdma) return libc::socket(domain, type, protocol);
    return to_libc(domain == AF_INET || domain == AF_INET6 ? -EPROTONOSUPPORT : -EAFNOSUPPORT);
  }
  if (!needs_rdma && is_rdma_required() && settings::current().has_bad_rules) {
    return to_libc(-EINVAL);
  }
  const bool is_tracked = !is_inside() && (needs_rdma || may_accelerate());
  const int fd = libc::socket(domain, type, protocol);
  if (fd < 0 || !is_tracked) return fd;
  const Inside inside;
  Process::get();
  table::install(fd, std::make_shared<Socket>(domain, paths, (type & SOCK_NONBLOCK) != 0));
  return fd;
}

int bind(int fd, const sockaddr* address, socklen_t length) {
  return dispatch(
      fd, [=](Socket& socket) { return socket.bind(fd, address, length); },
      [=] { return libc::bind(fd, address, length); });
}

int listen(int fd, int backlog) {
  return dispatch(
      fd, [=](Socket& socket) { return socket.listen(fd, backlog); },
      [=] { return libc::listen(fd, backlog); });
}

int accept4(int fd, sockaddr* address, socklen_t* length, int flags) {
  return dispatch(
      fd, [=](Socket& socket) { return socket.accept(fd, address, length, flags); },
      [=] {
        return flags == 0 ? libc::accept(fd, address, length)
                          : libc::accept4(fd, address, length, flags);
      });
}

int connect(int fd, const sockaddr* address, socklen_t length) {
  return dispatch(
      fd, [=](Socket& socket) { return socket.connect(fd, address, length); },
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
  return dispatch(
      fd, [=](Socket& socket) { return socket.name(false, address, length); },
      [=] { return libc::getsockname(fd, address, length); });
}

int getpeername(int fd, sockaddr* address, socklen_t* length) {
  return dispatch(
      fd, [=](Socket& socket) { return socket.name(true, address, length); },
      [=] { return libc::getpeername(fd, address, length); });
}

int setsockopt(int fd, int level, int name, const void* value, socklen_t length) {
  return dispatch(
      fd, [=](Socket& socket) { return socket.set_option(fd, level, name, value, length); },
      [=] { return libc::setsockopt(fd, level, name, value, length); });
}

int getsockopt(int fd, int level, int name, void* value, socklen_t* length) {
  return dispatch(
      fd, [=](Socket& socket) { return socket.get_option(fd, level, name, value, length); },
      [=] { return libc::getsockopt(fd, level, name, value, length); });
}

bool may_have_sockets() { return has_started() || may_accelerate(); }

bool is_weirs(int fd) { return table::has_file(fd); }

bool is_known(int fd) { return table::peek(fd) != nullptr; }

Result<sockets::Settings> settings_of(int fd) {
  return with_socket(fd, [](Socket& socket) { return Result(socket.settings()); });
}

Status set_settings(int fd, const sockets::Settings& settings) {
  return with_socket(fd, [&](Socket& socket) { return socket.set_settings(settings); });
}

Result<std::shared_ptr<sockets::Connection>> connection_of(int fd) {
  return with_socket(fd, [](Socket& socket) { return socket.connection(); });
}

}  // namespace weir::posix
