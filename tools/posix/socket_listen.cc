// Listening on RDMA and TCP at once, and accepting from either.
#include <fcntl.h>

#include <algorithm>

#include "backends/linux/clock.h"
#include "core/settings/log.h"
#include "tools/posix/libc.h"
#include "tools/posix/process.h"
#include "tools/posix/socket_waiting.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

constexpr unsigned kAcceptsPerTurn = 4;

// As for TCP, the queue holds one more than was asked for, up to the usual net.core.somaxconn.
int queue_size(int backlog) {
  return static_cast<int>(std::min<unsigned>(static_cast<unsigned>(backlog), SOMAXCONN)) + 1;
}

void lock_among_processes(int fd, short type) {
  flock lock{};
  lock.l_type = type;
  while (libc::fcntl(fd, F_SETLKW, &lock) != 0 && errno == EINTR) {
  }
}

// Does not wait, even if the socket blocks: another process may take the connection that poll()
// announced, and this one must then be free to wait for RDMA too.
int accept_now(int fd, bool blocks, Address& peer, int flags) {
  const auto is_ready = [fd] { return events_of(fd, POLLIN) != 0; };
  if (blocks && !is_ready()) return -EAGAIN;
  if (blocks) lock_among_processes(fd, F_WRLCK);
  sockaddr_in6 raw{};
  socklen_t length = sizeof raw;
  auto* const address = reinterpret_cast<sockaddr*>(&raw);
  const int accepted =
      !blocks || is_ready() ? from_libc(libc::accept4(fd, address, &length, flags)) : -EAGAIN;
  if (blocks) lock_among_processes(fd, F_UNLCK);
  if (const Result<Address> given = Address::from_sockaddr(address, length)) peer = *given;
  return accepted;
}

}  // namespace

Answer Socket::listen(int fd, int backlog) {
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  const bool takes_tcp = paths_ == Paths::kEither;
  if (listener_) listener_->set_backlog(queue_size(backlog));
  if (stage_ == Stage::kTcp || (listener_ && takes_tcp)) return kAskKernel;
  if (stage_ != Stage::kFresh) return listener_ ? 0 : -EINVAL;

  // RDMA comes first if the port is known, or an early client would learn that there is none.
  const auto listen_on_tcp = [&] { return takes_tcp ? from_libc(libc::listen(fd, backlog)) : 0; };
  if (takes_tcp || ends_.local == Address{}) ends_.local = local_address_of(fd);
  if (takes_tcp && ends_.local.port() == 0) {
    if (const int error = listen_on_tcp()) return error;
    ends_.local = local_address_of(fd);
  }
  if (takes_tcp && !settings::current().rules.allow_rdma(ends_.local)) {
    if (const int error = listen_on_tcp()) return error;
    settings::log("{} listens on TCP only, as a rule says", ends_.local);
    publish(status::State::kListening, status::Path::kTcp, "a rule leaves it to TCP");
    enter(Stage::kTcp);
    return 0;
  }

  listener_ = std::make_shared<Listener>(terms_for(fd, backlog), *this);
  const Status opened = listener_->open(takes_tcp);
  const bool shares_port = opened.error().code() == std::errc::address_in_use &&
                           int_option(fd, SOL_SOCKET, SO_REUSEPORT) != 0;
  const bool needs_rdma = !takes_tcp || (settings::current().require_rdma && !shares_port);
  if (const int error = !opened && needs_rdma ? negated(opened.error()) : listen_on_tcp()) {
    stop_listening();
    return error;
  }
  ends_.local = listener_->address();
  has_work_on_use_ = true;
  enter(Stage::kListening);
  return 0;
}

// It takes the RDMA port when it is first used, so a shell that only passes it on does not.
std::shared_ptr<Socket> Socket::adopt_listener(int fd) {
  if (int_option(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0 ||
      int_option(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP) {
    return nullptr;
  }
  const Address address = local_address_of(fd);
  if (!may_accelerate() || !settings::current().rules.allow_rdma(address)) return nullptr;
  auto socket = std::make_shared<Socket>(address.as_sockaddr()->sa_family, Paths::kEither, false);
  socket->ends_.local = address;
  socket->listener_ = std::make_shared<Listener>(socket->terms_for(fd, SOMAXCONN), *socket);
  socket->has_work_on_use_ = true;
  socket->stage_ = Stage::kListening;
  return socket;
}

Listener::Terms Socket::terms_for(int fd, int backlog) {
  settings_.fabric.traffic_class = traffic_class(fd, ends_.local);
  Listener::Terms terms{ends_.local, settings_, queue_size(backlog), fd, paths_ == Paths::kEither};
  terms.settings.only_ipv6 = family_ == AF_INET6 && int_option(fd, IPPROTO_IPV6, IPV6_V6ONLY) != 0;
  return terms;
}

Answer Socket::accept(int fd, sockaddr* address, socklen_t* length, int flags) {
  if ((flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != 0) return -EINVAL;
  Address peer;
  Duration timeout{};
  const auto attempt = [&] {
    const Inside inside;
    // Another process may have changed the flag.
    is_nonblocking_ = (libc::fcntl(fd, F_GETFL) & O_NONBLOCK) != 0;
    timeout = is_nonblocking_ ? Duration::zero() : options_.receive_timeout;
    return try_accept(fd, flags, peer);
  };
  const bool waits_in_poll = paths_ == Paths::kEither;
  Answer answer = persist(&SocketOptions::receive_timeout, !waits_in_poll, nullptr, attempt);

  for (Patience patience(timeout); waits_in_poll && answer == -EAGAIN; patience.update()) {
    if (patience.has_run_out()) break;
    Interruptions interruptions;
    pollfd entry{fd, POLLIN, 0};
    const timespec limit = os::to_timespec(patience.remaining());
    const int ready = posix::ppoll(&entry, 1, timeout == kForever ? nullptr : &limit, nullptr);
    const auto restarts = [&] { return timeout == kForever && interruptions.ask_for_restart(); };
    if (ready < 0 && !restarts()) return -EINTR;
    if ((entry.revents & POLLNVAL) != 0 || table::find(fd).as<Socket>() != this) return -EBADF;
    answer = persist(&SocketOptions::receive_timeout, false, nullptr, attempt);
    if (answer == -EAGAIN && interruptions.any() && !restarts()) return -EINTR;
  }

  if (!answer || *answer < 0 || address == nullptr) return answer;
  const int error = copy_out(peer, address, length);
  if (error != 0) posix::close(static_cast<int>(*answer));
  return error != 0 ? error : answer;
}

Answer Socket::try_accept(int fd, int flags, Address& peer) {
  if (!listener_) return stage_ == Stage::kTcp ? kAskKernel : Answer(-EINVAL);
  listener_->use();
  if (paths_ == Paths::kRdmaOnly) return accept_by_rdma(flags, peer);
  // Asking for TCP takes a system call. It comes first often enough that RDMA cannot starve it.
  const bool tcp_goes_first = ++accepts_ % kAcceptsPerTurn == 0;
  int accepted = tcp_goes_first ? -EAGAIN : accept_by_rdma(flags, peer);
  if (accepted == -EAGAIN) accepted = accept_by_tcp(fd, flags, peer);
  return accepted == -EAGAIN && tcp_goes_first ? accept_by_rdma(flags, peer) : accepted;
}

int Socket::accept_by_rdma(int flags, Address& peer) {
  if (!listener_->has_arrival()) return -EAGAIN;
  // With no descriptor to give it, the connection stays in the queue.
  const int fd = from_libc(libc::socket(family_, SOCK_STREAM | flags, 0));
  if (fd < 0) return fd;
  std::optional<Listener::Arrival> arrival = listener_->take();
  const std::shared_ptr<Socket> socket = arrival ? make_accepted(flags, arrival->ends) : nullptr;
  if (!socket || !table::install(fd, socket)) {
    if (arrival && arrival->connection) arrival->connection->abort();
    libc::close(fd);
    return arrival ? -EMFILE : -EAGAIN;
  }

  peer = arrival->ends.peer;
  settings::log("accepted {} by {}", peer,
                arrival->relayed ? "RDMA, relayed" : medium_of(*arrival->connection));
  // A fork cannot come between, as it needs this socket's mutex.
  if (arrival->relayed) {
    libc::dup3(*arrival->relayed, fd, flags & SOCK_CLOEXEC);
    libc::fcntl(fd, F_SETFL, flags & SOCK_NONBLOCK);
    options_.apply_waiting_to(fd);
    Relay::request(
        fd, resets_on_close() ? Relay::Request::kResetOnClose : Relay::Request::kDrainOnClose);
    socket->has_work_on_use_ = true;
    socket->stage_ = Stage::kRelayed;
  } else {
    options_.apply_to(fd);
    arrival->connection->add_watcher(*socket);
    socket->establish(std::move(arrival->connection));
  }
  return fd;
}

int Socket::accept_by_tcp(int fd, int flags, Address& peer) {
  const int accepted = accept_now(fd, !is_nonblocking_, peer, flags);
  if (accepted < 0) return accepted;
  const std::shared_ptr<Socket> socket = make_accepted(flags, {local_address_of(accepted), peer});
  socket->stage_ = Stage::kTcp;
  settings::log("accepted {} by TCP", peer);
  if (table::install(accepted, socket)) {
    socket->publish(status::State::kConnected, status::Path::kTcp, "the client came by TCP");
  }
  return accepted;
}

std::shared_ptr<Socket> Socket::make_accepted(int flags, const Ends& ends) {
  auto socket = std::make_shared<Socket>(family_, paths_, (flags & SOCK_NONBLOCK) != 0);
  socket->options_ = options_;
  socket->settings_ = settings_;
  socket->ends_ = ends;
  return socket;
}

void Socket::stop_listening() { std::exchange(listener_, nullptr)->close(); }

}  // namespace weir::posix
