#include "core/posix/direct_socket.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <vector>

#include "core/posix/libc.h"
#include "core/posix/process.h"
#include "core/posix/reasons.h"
#include "core/settings/log.h"
#include "core/socket/blocking.h"
#include "core/socket/errors.h"

namespace weir::posix {
namespace {

constexpr Error kTooLate{std::errc::invalid_argument,
                         "the socket's sizes are fixed; set them before it connects"};

// Asking for TCP takes a system call. It comes first often enough that RDMA cannot starve it.
constexpr unsigned kAcceptsPerTurn = 4;

// As for TCP, the queue holds one more than was asked for, up to the usual net.core.somaxconn.
int queue_size(int backlog) {
  return static_cast<int>(std::min<unsigned>(static_cast<unsigned>(backlog), SOMAXCONN)) + 1;
}

Address wildcard(int family) { return family == AF_INET6 ? *Address::parse("[::]:0") : Address{}; }

// The kernel's socket holds the port, so that no other socket is given it.
Address reserve_port(int fd, int family) {
  const Address bound = local_address_of(fd);
  if (bound.port() != 0) return bound;
  sockaddr_in6 any{};
  any.sin6_family = static_cast<sa_family_t>(family);
  libc::bind(fd, reinterpret_cast<const sockaddr*>(&any), sizeof any);
  return bound.with_port(local_address_of(fd).port());
}

int refuse_foreign() {
  if (static std::atomic_flag has_warned; !has_warned.test_and_set()) {
    settings::warn(
        "a direct RDMA socket belongs to the process that connected or listened, and a child "
        "cannot use it; make it after the fork, or run without --require-rdma");
  }
  return -EBADF;
}

}  // namespace

class DirectSocket::Call {
 public:
  explicit Call(DirectSocket& socket) : socket_(socket), lock_(socket.mutex_), side_(socket.side_) {
    socket.follow_set_up();
  }
  ~Call() {
    const bool has_changed = socket_.side_ != side_;
    lock_.unlock();
    if (has_changed) socket_.update_sets();
  }

 private:
  const Inside inside_;
  DirectSocket& socket_;
  std::unique_lock<std::mutex> lock_;
  const Side side_;
};

DirectSocket::DirectSocket(const DirectOptions& options)
    : Socket(Kind::kDirectSocket),
      side_(options.face() == Face::kLibc ? Side::kKernel : Side::kWeir),
      options_(options) {}

// An unconnected TCP socket would tell the kernel's epoll and poll() that an rsocket has hung up.
int DirectSocket::make_descriptor(int family, Face face, int flags) {
  if (face == Face::kLibc) return from_libc(libc::socket(family, SOCK_STREAM | flags, 0));
  return from_libc(::open("/", O_PATH | ((flags & SOCK_CLOEXEC) != 0 ? O_CLOEXEC : 0)));
}

// States.

DirectStream* DirectSocket::stream() {
  auto* const connected = std::get_if<Connected>(&state_);
  return connected != nullptr ? &connected->stream : nullptr;
}

bool DirectSocket::is_exiting_elsewhere() const {
  return is_in<Exiting>() && std::get<Exiting>(state_).thread != gettid();
}

Answer DirectSocket::without_stream(int error) const {
  if (is_in<Foreign>()) return refuse_foreign();
  if (is_in<Closed>()) return -EBADF;  // By another thread, as this call began.
  if (is_in<Connecting>() || is_exiting_elsewhere()) return -EAGAIN;
  return side_ == Side::kKernel ? kAskKernel : Answer(-error);
}

void DirectSocket::enter(State state) {
  state_ = std::move(state);
  const bool is_kernels = is_in<OnTcp>() || (is_in<Fresh>() && takes_tcp());
  side_ = is_kernels                          ? Side::kKernel
          : is_in<Closed>()                   ? Side::kClosed
          : is_in<Listening>() && takes_tcp() ? Side::kBoth
                                              : Side::kWeir;
  if (is_in<OnTcp>()) paths().kernel.set_open(true);
  wake();
}

void DirectSocket::end(State next, bool resets, bool may_linger) {
  std::shared_ptr<sockets::Connection> connection = stream() ? stream()->connection() : nullptr;
  if (const auto* connecting = std::get_if<Connecting>(&state_)) {
    connection = connecting->connection;
    resets = true;
  }
  if (connection) {
    paths().direct.close();
    connection->remove_watcher(*this);
    connection->report_to(nullptr);
    if (may_linger && !resets && options_.recorded.linger) {
      connection->patience().nonblocking = false;
      connection->patience().send = *options_.recorded.linger;
      static_cast<void>(sockets::blocking::drain(*connection));
    }
    resets ? connection->abort() : connection->close();
  }
  entry_.withdraw();
  enter(std::move(next));
}

void DirectSocket::publish(status::State state, status::Path path, const char* reason) {
  entry_.publish({number(), state, path, ends_.local, ends_.peer, reason});
}

void DirectSocket::establish(std::shared_ptr<sockets::Connection> connection) {
  publish(status::State::kConnected, path_of(*connection));
  connection->report_to(entry_.gauges());
  if (options_.recorded.keep_alive != kForever)
    connection->keep_alive(options_.recorded.keep_alive);
  enter(Connected{DirectStream(std::move(connection))});
  update_direct_path();
}

void DirectSocket::update_direct_path() {
  if (stream() == nullptr || !stream()->connection()) return;
  const WaitOptions& waiting = options_.waiting;
  waiting.low_water == 1 ? paths().direct.open(*stream()->connection(), waiting.is_nonblocking)
                         : paths().direct.close();
}

// One that was accepted has its connection already.
void DirectSocket::open(int fd, FastPaths& paths) {
  File::open(fd, paths);
  auto* const connecting = std::get_if<Connecting>(&state_);
  if (connecting == nullptr) return;
  connecting->connection->add_watcher(*this);
  establish(connecting->connection);
}

void DirectSocket::on_close() {
  const std::scoped_lock lock(mutex_);
  end(Closed{}, options_.recorded.linger == Duration::zero(), true);
  let_close();
}

void DirectSocket::close_for_exit() {
  const std::scoped_lock lock(mutex_);
  if (side_ != Side::kKernel) end(Exiting{gettid()}, options_.recorded.linger == Duration::zero());
}

// What belongs to the parent may not even be destroyed here.
void DirectSocket::after_fork_in_child() {
  if (!is_in<Fresh>() && !is_in<OnTcp>()) {
    static auto& abandoned = *new std::vector<State>;
    abandoned.push_back(std::exchange(state_, Foreign{}));
    paths().direct.abandon();
    side_ = Side::kWeir;
  }
  File::after_fork_in_child();
}

bool DirectSocket::is_delivering() {
  const Call call(*this);
  return stream() != nullptr && stream()->unacknowledged() != 0;
}

bool DirectSocket::suspend() {
  const Call call(*this);
  if (auto* const listening = std::get_if<Listening>(&state_)) listening->listener->close_port();
  if (!is_in<Connecting>() && (stream() == nullptr || !stream()->connection())) return false;
  end(Connected{DirectStream(ECONNRESET)}, true);
  return true;
}

void DirectSocket::resume() {
  const Call call(*this);
  auto* const listening = std::get_if<Listening>(&state_);
  if (listening != nullptr) static_cast<void>(listening->listener->open_port());
}

// Connecting.

// RDMA's ports are apart from TCP's, so for an rsocket the kernel checks only the address.
Answer DirectSocket::bind(const sockaddr* address, socklen_t length) {
  const Call call(*this);
  if (side_ == Side::kKernel) return kAskKernel;
  if (!is_in<Fresh>() || ends_.local != Address{}) return -EINVAL;
  const Result<Address> wanted = Address::from_sockaddr(address, length);
  return options_.with_kernel_socket(number(), [&](int kernels) {
    const Address any_port = wanted ? wanted->with_port(0) : Address{};
    if (libc::bind(kernels, wanted ? any_port.as_sockaddr() : address, length) != 0) return -errno;
    ends_.local = wanted && wanted->port() != 0 ? *wanted : local_address_of(kernels);
    return 0;
  });
}

Answer DirectSocket::connect(const sockaddr* address, socklen_t length) {
  if (length > sizeof(sockaddr_storage)) return -EINVAL;
  const Call call(*this);
  if (is_in<OnTcp>()) return kAskKernel;
  if (is_in<Foreign>()) return refuse_foreign();
  if (address != nullptr && length >= sizeof(sa_family_t) && address->sa_family == AF_UNSPEC &&
      !is_in<Listening>()) {
    end(Fresh{}, true);
    return 0;
  }
  if (!is_in<Fresh>()) return -EALREADY;

  const Result<Address> server = Address::from_sockaddr(address, length);
  if (!server || address->sa_family != options_.family()) {
    return takes_tcp() ? kAskKernel : Answer(server ? -EAFNOSUPPORT : negated(server.error()));
  }
  ends_.peer = *server;
  const bool is_mapped = unmapped(*server) != *server;
  if (takes_tcp() && is_mapped && int_option(number(), IPPROTO_IPV6, IPV6_V6ONLY) != 0) {
    return kAskKernel;
  }
  if (takes_tcp() && !settings::current().rules.allow_rdma(unmapped(*server))) {
    settings::log("TCP to {}: {}", *server, reasons::kRule.message());
    enter(OnTcp{});
    const Address source = in_family(source_for(unmapped(*server)), options_.family());
    ends_.local = source.with_port(reserve_port(number(), options_.family()).port());
    publish(status::State::kConnected, status::Path::kTcp, reasons::kRule.message());
    return kAskKernel;
  }
  if (const Status started = dial(); !started) {
    settings::log("no RDMA to {}: {}", *server, started.error().message());
    return negated(started.error());
  }
  return -EINPROGRESS;
}

Status DirectSocket::dial() {
  Process& process = Process::get();
  if (Status usable = process.may_use_rdma(); !usable) return usable;
  if (takes_tcp()) ends_.local = reserve_port(number(), options_.family());
  options_.choose_traffic_class(number(), ends_.peer);

  const Address peer = unmapped(ends_.peer);
  Address local = unmapped(ends_.local);
  if (local.is_wildcard() && !peer.is_ipv6()) local = Address{}.with_port(local.port());
  const auto from = [&](const Address& address) {
    return sockets::Connection::connect(process.direct().progress(), peer, options_.settings,
                                        address);
  };
  auto connection = from(local);
  if (takes_tcp() && connection.error().code() == std::errc::address_in_use) {
    connection = from(local.with_port(0));
  }
  if (!connection) return connection.error();
  (*connection)->add_watcher(*this);
  owes_connect_result_ = true;
  publish(status::State::kConnecting, path_of(**connection));
  enter(Connecting{std::move(*connection)});
  return {};
}

void DirectSocket::follow_set_up() {
  const auto* const connecting = std::get_if<Connecting>(&state_);
  if (connecting == nullptr) [[likely]] {
    return;
  }
  const Inside inside;
  const std::shared_ptr<sockets::Connection> connection = connecting->connection;
  const sockets::Connection::SetUp set_up = connection->set_up();
  if (set_up.is_under_way) return;
  if (!set_up.outcome) {
    settings::log("no RDMA to {}: {}", ends_.peer, set_up.outcome.error().message());
    return end(Connected{DirectStream(-negated(set_up.outcome.error()))}, true);
  }
  ends_.local = in_family(connection->local_address(), options_.family());
  if (unmapped(ends_.peer).is_wildcard()) {
    ends_.peer = in_family(connection->peer_address(), options_.family());
  }
  settings::log("connected to {} by {}", ends_.peer, medium_of(*connection));
  establish(connection);
}

Answer DirectSocket::connect_result() {
  const Call call(*this);
  if (is_in<Connecting>()) return -EAGAIN;
  if (!std::exchange(owes_connect_result_, false)) return -EISCONN;
  if (stream() == nullptr || stream()->connection()) return 0;
  const int error = stream()->take_error();
  end(Fresh{}, true);
  return error != 0 ? -error : -ECONNABORTED;
}

// Listening.

Answer DirectSocket::listen(int backlog) {
  const Call call(*this);
  const auto listen_on_tcp = [&] {
    return takes_tcp() ? from_libc(libc::listen(number(), backlog)) : 0;
  };
  if (auto* const listening = std::get_if<Listening>(&state_)) {
    listening->listener->set_backlog(queue_size(backlog));
    return listen_on_tcp();
  }
  if (!is_in<Fresh>()) return is_in<Connecting>() ? Answer(-EINVAL) : without_stream(EINVAL);

  if (takes_tcp()) {
    // RDMA comes first if the port is known, so that a failure leaves no listener.
    const bool has_port = local_address_of(number()).port() != 0;
    if (const int error = has_port ? 0 : listen_on_tcp()) return error;
    ends_.local = local_address_of(number());
  } else if (ends_.local == Address{}) {
    ends_.local = wildcard(options_.family());
  }
  if (takes_tcp() && !settings::current().rules.allow_rdma(ends_.local)) {
    if (const int error = listen_on_tcp()) return error;
    settings::log("{} listens on TCP only, as a rule says", ends_.local);
    publish(status::State::kListening, status::Path::kTcp, reasons::kRule.message());
    enter(OnTcp{});
    return 0;
  }

  const auto option = [this](int level, int name) {
    return options_.with_kernel_socket(
               number(), [=](int kernels) { return int_option(kernels, level, name); }) > 0;
  };
  options_.choose_traffic_class(number(), ends_.local);
  DirectListener::Terms terms{ends_.local, options_.settings, queue_size(backlog), number(),
                              takes_tcp()};
  terms.settings.only_ipv6 = options_.family() == AF_INET6 && option(IPPROTO_IPV6, IPV6_V6ONLY);
  auto listener = std::make_unique<DirectListener>(terms, *this);
  const Status opened = listener->open_port();
  const bool shares_port = takes_tcp() && opened.error().code() == std::errc::address_in_use &&
                           option(SOL_SOCKET, SO_REUSEPORT);
  if (const int error = opened || shares_port ? listen_on_tcp() : negated(opened.error())) {
    return error;
  }
  ends_.local = listener->address();
  enter(Listening{std::move(listener)});
  return 0;
}

Answer DirectSocket::accept(int flags, Accepted& accepted) {
  const Call call(*this);
  auto* const listening = std::get_if<Listening>(&state_);
  if (listening == nullptr) return is_in<Connecting>() ? Answer(-EINVAL) : without_stream(EINVAL);
  DirectListener& listener = *listening->listener;
  if (!takes_tcp()) return accept_by_rdma(listener, flags, accepted);
  const bool tcp_goes_first = ++listening->accepts % kAcceptsPerTurn == 0;
  int result = tcp_goes_first ? -EAGAIN : accept_by_rdma(listener, flags, accepted);
  if (result == -EAGAIN) result = accept_by_tcp(flags, accepted);
  return result == -EAGAIN && tcp_goes_first ? accept_by_rdma(listener, flags, accepted) : result;
}

int DirectSocket::accept_by_rdma(DirectListener& listener, int flags, Accepted& accepted) {
  if (!listener.has_arrival()) return -EAGAIN;
  // With no descriptor to give it, the connection stays in the queue.
  const int fd = make_descriptor(options_.family(), options_.face(), flags);
  if (fd < 0) return fd;
  if (takes_tcp()) options_.recorded.apply_to(fd);

  const auto socket = std::make_shared<DirectSocket>(options_);
  std::shared_ptr<sockets::Connection> connection = listener.take();
  socket->options_.waiting.is_nonblocking = (flags & SOCK_NONBLOCK) != 0;
  socket->ends_ = {in_family(connection->local_address(), options_.family()),
                   in_family(connection->peer_address(), options_.family())};
  settings::log("accepted {} by {}", socket->ends_.peer, medium_of(*connection));
  socket->state_ = Connecting{std::move(connection)};
  accepted = {fd, socket, socket->ends_.peer};
  return 0;
}

// No other process accepts, so the kernel's call does not wait once poll() has shown a client.
int DirectSocket::accept_by_tcp(int flags, Accepted& accepted) {
  if (events_of(number(), POLLIN) == 0) return -EAGAIN;
  sockaddr_in6 peer{};
  socklen_t length = sizeof peer;
  auto* const address = reinterpret_cast<sockaddr*>(&peer);
  accepted.fd = from_libc(libc::accept4(number(), address, &length, flags));
  if (accepted.fd < 0) return accepted.fd;
  accepted.peer = *Address::from_sockaddr(address, length);
  settings::log("accepted {} by TCP", accepted.peer);
  return 0;
}

// Transfers and readiness.

// One call's bytes stay together, also if the connection takes them in several steps.
Answer DirectSocket::send(Pieces& pieces, int flags) {
  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  follow_set_up();
  if (stream() == nullptr) return without_stream(EPIPE);
  if ((flags & MSG_OOB) != 0) return -EOPNOTSUPP;
  if (pieces.rest().size() < DirectStream::kMostAtOnce) return stream()->send(pieces);
  const Inside may_sleep;
  paths().direct.close();
  const ssize_t result = stream()->send(pieces);
  update_direct_path();
  return result;
}

Answer DirectSocket::receive(Pieces& pieces, int flags) {
  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  follow_set_up();
  if ((flags & MSG_ERRQUEUE) != 0) return side_ == Side::kKernel ? kAskKernel : Answer(-EAGAIN);
  if (stream() == nullptr) return without_stream(ENOTCONN);
  if ((flags & MSG_OOB) != 0) return -EINVAL;  // As when no urgent byte has come.

  const std::size_t enough = options_.waiting.enough(pieces.done() + pieces.remaining(), flags);
  if ((flags & MSG_PEEK) != 0) return stream()->peek(pieces, enough);
  if (!pieces.discards() && pieces.rest().size() < DirectStream::kMostAtOnce) {
    return stream()->receive(pieces, enough);
  }
  const Inside may_sleep;
  paths().direct.close();
  const ssize_t result = stream()->receive(pieces, enough);
  update_direct_path();
  return result;
}

Answer DirectSocket::room() {
  const Call call(*this);
  if (stream() == nullptr) return without_stream(EPIPE);
  Pieces nothing({});
  if (const ssize_t failure = stream()->send(nothing); failure < 0) return failure;
  if (const std::size_t room = stream()->room()) return static_cast<ssize_t>(room);
  stream()->note_short_send();
  return -EAGAIN;
}

View DirectSocket::poll(const Query& query) {
  if (query.events == 0) return {};
  const std::scoped_lock lock(mutex_);
  follow_set_up();
  if (stream() != nullptr) {
    return stream()->poll(query, query.ignores_low_water ? 1 : options_.waiting.low_water);
  }
  auto* const listening = std::get_if<Listening>(&state_);
  if (listening == nullptr) {
    if (is_in<Connecting>() || is_exiting_elsewhere()) return {};
    return {.events = is_in<Fresh>() ? kWritable | POLLHUP : POLLERR | POLLHUP};
  }
  const Inside inside;
  const std::uint64_t edge = wakeups_;
  bool& has_tcp_client = listening->may_have_tcp_client;
  has_tcp_client = has_tcp_client && takes_tcp() && events_of(number(), POLLIN) != 0;
  return {.events = has_tcp_client || listening->listener->has_arrival() ? kReadable : 0,
          .input_edge = edge,
          .kernel_events = POLLIN};
}

void DirectSocket::on_kernel_event() {
  const std::scoped_lock lock(mutex_);
  ++wakeups_;
  if (auto* const listening = std::get_if<Listening>(&state_))
    listening->may_have_tcp_client = true;
}

void DirectSocket::wake() {
  ++wakeups_;
  File::wake();
}

void DirectSocket::begin_wait(Wait& wait) {
  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  if (stream() == nullptr || !stream()->connection()) return;
  const std::shared_ptr<sockets::Connection>& connection = stream()->connection();
  if (!connection->is_local()) return;
  if (sockets::SpinAccount* account = connection->begin_wait()) wait.consult({connection, account});
}

// Control.

Answer DirectSocket::shutdown(int how) {
  const Call call(*this);
  if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR) return -EINVAL;
  if (stream() != nullptr) return stream()->shutdown(how);
  if (is_in<Connecting>()) {
    end(Connected{DirectStream(ECONNRESET)}, true);
  } else if (!is_in<Listening>()) {
    return without_stream(ENOTCONN);
  } else if (how != SHUT_WR) {
    libc::shutdown(number(), how);
    end(Fresh{}, true);
  }
  return 0;
}

Answer DirectSocket::name(bool of_peer, sockaddr* address, socklen_t* length) {
  const Call call(*this);
  if (side_ == Side::kKernel) return kAskKernel;
  if (of_peer) {
    const bool is_connected = stream() != nullptr && !stream()->is_over();
    return is_connected ? copy_out(ends_.peer, address, length) : -ENOTCONN;
  }
  Address local = ends_.local;
  if (is_in<Connecting>() && local.is_wildcard()) {
    local = in_family(source_for(unmapped(ends_.peer)), options_.family()).with_port(local.port());
  } else if (local == Address{}) {
    local = wildcard(options_.family());
  }
  return copy_out(local, address, length);
}

Answer DirectSocket::set_option(int level, int name, const void* value, socklen_t length) {
  const Call call(*this);
  if (is_in<OnTcp>()) return kAskKernel;
  auto* const listening = std::get_if<Listening>(&state_);
  const bool is_open_to_change = is_in<Fresh>() || listening != nullptr;
  const Duration keep_alive = options_.recorded.keep_alive;
  if (const int error = options_.set(number(), level, name, value, length, is_open_to_change)) {
    return error;
  }
  if (stream() != nullptr && stream()->connection() && keep_alive != options_.recorded.keep_alive) {
    stream()->connection()->keep_alive(options_.recorded.keep_alive);
  }
  // A connected queue pair cannot change its class. TCP's can, so programs expect no error.
  if (!is_open_to_change &&
      ((level == IPPROTO_IP && name == IP_TOS) || (level == IPPROTO_IPV6 && name == IPV6_TCLASS))) {
    settings::log(
        "the connection with {} keeps its traffic class: set it before connect() or on the "
        "listener, or use WEIR_TOS",
        ends_.peer);
  }
  if (listening != nullptr) {
    options_.choose_traffic_class(number(), ends_.local);
    listening->listener->set_settings(options_.settings);
  }
  if (level == SOL_SOCKET && name == SO_RCVLOWAT) {
    update_direct_path();
    wake();
  }
  return 0;
}

Answer DirectSocket::get_option(int level, int name, void* value, socklen_t* length) {
  if (side_ == Side::kKernel) return kAskKernel;
  if (length == nullptr || (value == nullptr && *length != 0)) return -EFAULT;
  if (static_cast<int>(*length) < 0) return -EINVAL;
  const Call call(*this);
  if (level == SOL_SOCKET && name == SO_ERROR && stream() != nullptr) {
    return DirectOptions::give(stream()->take_error(), value, length);
  }
  if (level == SOL_SOCKET && name == SO_ACCEPTCONN && is_in<Listening>()) {
    return DirectOptions::give(1, value, length);
  }
  const int result = options_.get(number(), level, name, value, length);
  // Only the state, which comes first, has a meaning here.
  if (result == 0 && level == IPPROTO_TCP && name == TCP_INFO && *length != 0) {
    auto& state = *static_cast<std::uint8_t*>(value);
    if (is_in<Connecting>()) state = TCP_SYN_SENT;
    if (stream() != nullptr) state = stream()->tcp_state();
  }
  return result;
}

Answer DirectSocket::ioctl(unsigned long request, void* argument) {
  const Call call(*this);
  const bool counts = request == FIONREAD || request == SIOCOUTQ || request == SIOCOUTQNSD;
  if (stream() == nullptr || !counts || argument == nullptr) return kAskKernel;
  *static_cast<int*>(argument) =
      static_cast<int>(request == FIONREAD ? stream()->unread() : stream()->unacknowledged());
  return 0;
}

Answer DirectSocket::get_flags() {
  if (takes_tcp()) return kAskKernel;
  return O_RDWR | (wait_options().is_nonblocking ? O_NONBLOCK : 0);
}

// Only the kernel sends SIGIO.
Answer DirectSocket::set_flags(int flags) {
  const Call call(*this);
  if ((flags & O_ASYNC) != 0 && side_ != Side::kKernel) return -EOPNOTSUPP;
  if (takes_tcp() && libc::fcntl(number(), F_SETFL, flags) != 0) return -errno;
  options_.waiting.is_nonblocking = (flags & O_NONBLOCK) != 0;
  update_direct_path();
  return 0;
}

WaitOptions DirectSocket::wait_options() {
  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  return options_.waiting;
}

sockets::Settings DirectSocket::settings() {
  const Call call(*this);
  sockets::Settings settings = options_.settings;
  if (stream() != nullptr && stream()->connection()) {
    settings.options = stream()->connection()->options();
  }
  return settings;
}

Status DirectSocket::set_settings(const sockets::Settings& settings) {
  const Call call(*this);
  auto* const listening = std::get_if<Listening>(&state_);
  if (!is_in<Fresh>() && listening == nullptr) return kTooLate;
  if (const auto resolved = sockets::resolve(settings); !resolved) return resolved.error();
  options_.settings = settings;
  if (listening != nullptr) listening->listener->set_settings(settings);
  return {};
}

Result<std::shared_ptr<sockets::Connection>> DirectSocket::connection() {
  const Call call(*this);
  if (stream() == nullptr || !stream()->connection()) return sockets::kNotConnected;
  const std::shared_ptr<sockets::Connection>& connection = stream()->connection();
  connection->patience().nonblocking = options_.waiting.is_nonblocking;
  connection->patience().send = options_.waiting.send_timeout;
  connection->patience().receive = options_.waiting.receive_timeout;
  return connection;
}

}  // namespace weir::posix
