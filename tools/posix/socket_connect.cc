// Connecting: by RDMA within a deadline, and then by TCP.
#include <fcntl.h>
#include <netinet/tcp.h>

#include "core/settings/log.h"
#include "core/socket/deadline.h"
#include "core/transport/errors.h"
#include "tools/posix/libc.h"
#include "tools/posix/process.h"
#include "tools/posix/socket_waiting.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

// Starts a connection, whether or not the socket blocks. Returns zero or an errno.
int start_tcp(int fd, const Address& server) {
  const int flags = libc::fcntl(fd, F_GETFL);
  libc::fcntl(fd, F_SETFL, flags | O_NONBLOCK);
  const int result = from_libc(libc::connect(fd, server.as_sockaddr(), server.sockaddr_length()));
  libc::fcntl(fd, F_SETFL, flags);
  return result == -EINPROGRESS ? 0 : -result;
}

// The kernel's socket holds the port, so that it is the same whichever way the connection goes.
Address reserve_port(int fd, int family) {
  const Address bound = local_address_of(fd);
  if (bound.port() != 0) return bound;
  sockaddr_in6 any{};
  any.sin6_family = static_cast<sa_family_t>(family);
  libc::bind(fd, reinterpret_cast<const sockaddr*>(&any), sizeof any);
  return local_address_of(fd);
}

bool ends_attempt(int error) {
  return error == ECONNREFUSED || error == ECONNABORTED || error == ETIMEDOUT ||
         error == EHOSTUNREACH || error == ENETUNREACH;
}

const char* in_few_words(Error error) {
  switch (error.code()) {
    case std::errc::connection_refused:
      return "the server took no RDMA connection";
    case std::errc::host_unreachable:
      return "no RDMA route to the server";
    case std::errc::timed_out:
      return "no answer by RDMA in time";
    default:
      return error.message();
  }
}

}  // namespace

// Sees a connection through when connect() has returned without it.
class Socket::Errand final : public Chore {
 public:
  explicit Errand(std::shared_ptr<Socket> socket) : socket_(std::move(socket)) {
    socket_->add_watcher(*this);
  }
  ~Errand() override { socket_->remove_watcher(*this); }

  std::optional<Time> step() override {
    const std::scoped_lock lock(socket_->mutex_);
    if (socket_->dial_) socket_->advance_dial();
    return socket_->dial_ ? std::optional(socket_->dial_->deadline) : std::nullopt;
  }

 private:
  std::shared_ptr<Socket> socket_;
};

// RDMA's ports are apart from TCP's, so for kRdmaOnly the kernel checks only the address.
Answer Socket::bind(int fd, const sockaddr* address, socklen_t length) {
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (stage_ != Stage::kFresh && stage_ != Stage::kTcp) return -EINVAL;
  const Result<Address> wanted = Address::from_sockaddr(address, length);
  if (paths_ == Paths::kEither || !wanted) return kAskKernel;
  const Address any_port = wanted->with_port(0);
  if (libc::bind(fd, any_port.as_sockaddr(), any_port.sockaddr_length()) != 0) return -errno;
  ends_.local = wanted->port() != 0 ? *wanted : local_address_of(fd);
  return 0;
}

Answer Socket::connect(int fd, const sockaddr* address, socklen_t length) {
  if (length > sizeof(sockaddr_storage)) return -EINVAL;
  // A socket whose fallback failed is as good as new, so its next attempt may go by RDMA.
  const auto ask_kernel = [&] {
    const int result = from_libc(libc::connect(fd, address, length));
    use();  // Confirms the fallback as soon as the program can know that it worked.
    const Inside inside;
    const std::scoped_lock lock(mutex_);
    if (stage_ == Stage::kTcp && ends_attempt(-result)) {
      has_work_on_use_ = remembers_fallback_ = false;
      entry_.withdraw();
      enter(Stage::kFresh);
    }
    return result;
  };

  bool is_new = false;
  Answer answer = 0;
  {
    const Inside inside;
    const std::scoped_lock lock(mutex_);
    const bool disconnects =
        address != nullptr && length >= sizeof(sa_family_t) && address->sa_family == AF_UNSPEC;
    if (disconnects && (dial_ || link_) && !relay_) {
      if (link_ && link_->connection()) link_->connection()->abort();
      end_link(false);
      enter(Stage::kFresh);
      return 0;
    }
    is_new = stage_ == Stage::kFresh;
    if (is_new) answer = start_connect(fd, address, length);
  }
  if (answer != 0) return answer ? *answer : ask_kernel();
  answer = persist(&SocketOptions::send_timeout, true, nullptr, [&]() -> Answer {
    if (is_new && is_nonblocking_) return -EAGAIN;
    const Inside inside;
    if (dial_) advance_dial();
    return dial_ ? -EAGAIN : report_connect();
  });
  if (is_new && (answer == -EAGAIN || answer == -EINTR)) {
    const Inside inside;
    Process::get().service().add(std::make_shared<Errand>(self()));
  }
  if (answer == -EAGAIN) return is_new ? -EINPROGRESS : -EALREADY;
  return answer ? *answer : ask_kernel();
}

// Zero if an attempt by RDMA is under way.
Answer Socket::start_connect(int fd, const sockaddr* address, socklen_t length) {
  const Result<Address> server = Address::from_sockaddr(address, length);
  if (!server || address->sa_family != family_) {
    if (paths_ == Paths::kRdmaOnly) return server ? -EAFNOSUPPORT : negated(server.error());
    return kAskKernel;
  }
  ends_.peer = *server;
  if (const char* reason = reason_against_rdma(fd)) {
    turn_to_tcp(reason);
    return kAskKernel;
  }
  if (paths_ == Paths::kEither) ends_.local = reserve_port(fd, family_);
  settings_.fabric.traffic_class = traffic_class(fd, ends_.peer);

  const Duration timeout = settings::current().connect_timeout;
  const bool has_deadline = paths_ == Paths::kEither && !settings::current().require_rdma;
  dial_ = Dial{.connection = nullptr,
               .deadline = has_deadline ? sockets::deadline_after(now(), timeout) : kNever};
  if (const Status started = dial(ends_.peer); !started) {
    dial_.reset();
    settings::log("no RDMA to {}: {}", ends_.peer, started.error().message());
    if (!has_deadline) return negated(started.error());
    turn_to_tcp(in_few_words(started.error()));
    return kAskKernel;
  }
  owes_connect_result_ = true;
  publish(status::State::kConnecting, path_of(*dial_->connection));
  enter(Stage::kDialing);
  return 0;
}

Answer Socket::report_connect() {
  if (stage_ == Stage::kTcp) return kAskKernel;
  if (!std::exchange(owes_connect_result_, false)) return -EISCONN;
  if (!link_ || link_->connection()) return 0;
  const int error = link_->take_error();
  end_link(false);
  enter(Stage::kFresh);
  return error != 0 ? -error : -ECONNABORTED;
}

const char* Socket::reason_against_rdma(int fd) {
  if (paths_ == Paths::kRdmaOnly) return nullptr;
  const Address server = unmapped(ends_.peer);
  if (!settings::current().rules.allow_rdma(server)) return "a rule leaves it to TCP";
  if (server != ends_.peer && int_option(fd, IPPROTO_IPV6, IPV6_V6ONLY) != 0) {
    return "the socket is for IPv6 only";
  }
  if (settings::current().require_rdma) return nullptr;
  if (server.is_wildcard()) return "the wildcard is no RDMA address";
  return Process::get().fallbacks().recall(server, now());
}

Status Socket::dial(const Address& server) {
  const Address peer = unmapped(server);
  Address local = unmapped(ends_.local);
  if (local.is_wildcard() && !peer.is_ipv6()) local = Address{}.with_port(local.port());
  sockets::Settings settings = settings_;

  const auto from = [&](const Address& address) {
    return sockets::Connection::connect(Process::get().progress(), peer, settings, address);
  };
  auto connection = from(local);
  if (paths_ == Paths::kEither && connection.error().code() == std::errc::address_in_use) {
    connection = from(local.with_port(0));
  }
  if (!connection) return connection.error();
  dial_->connection = std::move(*connection);
  dial_->connection->add_watcher(*this);
  return {};
}

void Socket::advance_dial() {
  const Inside inside;
  for (;;) {
    const std::shared_ptr<sockets::Connection> connection = dial_->connection;
    const sockets::Connection::SetUp set_up = connection->set_up();
    if (set_up.is_under_way) {
      if (now() < dial_->deadline) return;
      return give_up_dial(transport::kNoAnswer, true);
    }
    if (set_up.outcome) {
      dial_.reset();
      ends_.local = in_family(connection->local_address(), family_);
      if (unmapped(ends_.peer).is_wildcard())
        ends_.peer = in_family(connection->peer_address(), family_);
      settings::log("connected to {} by {}", ends_.peer, medium_of(*connection));
      return establish(connection);
    }

    return give_up_dial(set_up.outcome.error(), true);
  }
}

void Socket::give_up_dial(Error error, bool is_worth_remembering) {
  let_go(*dial_->connection);
  dial_->connection->abort();
  dial_.reset();
  settings::log("no RDMA to {}: {}", ends_.peer, error.message());
  if (paths_ == Paths::kRdmaOnly || settings::current().require_rdma) {
    return fail_connect(-negated(error));
  }

  int failure = EBADF;
  table::with_numbers(*this, [&](const std::vector<int>& numbers) {
    if (!numbers.empty()) failure = start_tcp(numbers.front(), ends_.peer);
  });
  if (failure != 0) return fail_connect(failure);
  remembers_fallback_ = is_worth_remembering;
  turn_to_tcp(in_few_words(error));
}

void Socket::fail_connect(int error) {
  entry_.withdraw();
  link_.emplace(error);
  enter(Stage::kLinked);
}

void Socket::turn_to_tcp(const char* reason) {
  settings::log("TCP to {}: {}", ends_.peer, reason);
  tcp_reason_ = reason;
  has_work_on_use_ = true;
  publish(status::State::kConnecting, status::Path::kTcp, reason);
  enter(Stage::kTcp);
}

// A server that refuses TCP too may be about to start, so its refusal of RDMA says nothing.
void Socket::confirm_fallback() {
  tcp_info info{};
  table::with_numbers(*this, [&](const std::vector<int>& numbers) {
    if (numbers.empty()) return;
    socklen_t length = sizeof info;
    libc::getsockopt(numbers.front(), IPPROTO_TCP, TCP_INFO, &info, &length);
    ends_.local = local_address_of(numbers.front());
  });
  if (info.tcpi_state == TCP_SYN_SENT) return;
  has_work_on_use_ = false;
  if (info.tcpi_state == TCP_CLOSE) return entry_.withdraw();
  publish(status::State::kConnected, status::Path::kTcp, tcp_reason_);
  if (!remembers_fallback_) return;
  Process::get().fallbacks().remember(unmapped(ends_.peer), tcp_reason_, now());
}

Answer Socket::shutdown(int how) {
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR) return -EINVAL;
  if (dial_) advance_dial();
  if (link_) return link_->shutdown(how);
  if (dial_) {
    end_link(false);
    fail_connect(ECONNRESET);
    return 0;
  }
  if (!listener_) return kAskKernel;
  if (how != SHUT_WR) {
    table::with_numbers(*this, [&](const std::vector<int>& numbers) {
      if (!numbers.empty()) libc::shutdown(numbers.front(), how);
    });
    stop_listening();
    enter(Stage::kFresh);
  }
  return 0;
}

Answer Socket::name(bool of_peer, sockaddr* address, socklen_t* length) {
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (dial_) advance_dial();
  const bool is_connected = link_ ? !link_->is_over() : stage_ == Stage::kRelayed;
  if (stage_ == Stage::kTcp) return kAskKernel;
  if (of_peer) return is_connected ? copy_out(ends_.peer, address, length) : -ENOTCONN;

  if (dial_ && ends_.local.is_wildcard()) {
    const Address source = in_family(source_for(unmapped(ends_.peer)), family_);
    return copy_out(source.with_port(ends_.local.port()), address, length);
  }
  const bool kernel_knows =
      paths_ == Paths::kEither ? stage_ == Stage::kFresh || listener_ : ends_.local == Address{};
  return kernel_knows ? kAskKernel : Answer(copy_out(ends_.local, address, length));
}

}  // namespace weir::posix
