// Options and ioctls. The kernel answers for all but those that depend on the connection.
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>

#include "core/settings/log.h"
#include "core/socket/errors.h"
#include "tools/posix/libc.h"
#include "tools/posix/signals.h"
#include "tools/posix/socket.h"

namespace weir::posix {
namespace {

constexpr std::size_t kSmallestBuffer = 4096;

constexpr Error kTooLate{std::errc::invalid_argument,
                         "the socket's sizes are fixed; set them before it connects"};

// Linux doubles what it is given.
std::size_t buffer_bytes(const void* value) {
  int bytes = 0;
  std::memcpy(&bytes, value, sizeof bytes);
  return std::clamp(2 * static_cast<std::size_t>(std::max(bytes, 0)), kSmallestBuffer,
                    Options::kMaxBufferBytes);
}

// Zero for none. The kernel knows the default.
int keep_alive_seconds(int fd) {
  return int_option(fd, SOL_SOCKET, SO_KEEPALIVE) != 0 ? int_option(fd, IPPROTO_TCP, TCP_KEEPIDLE)
                                                       : 0;
}

int copy_option(int option, void* value, socklen_t* length) {
  *length = std::min<socklen_t>(*length, sizeof option);
  if (*length != 0) std::memcpy(value, &option, *length);
  return 0;
}

}  // namespace

Answer Socket::set_option(int fd, int level, int name, const void* value, socklen_t length) {
  if (stage_ == Stage::kTcp) return kAskKernel;
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  const auto set = [&](int to) {
    return from_libc(libc::setsockopt(to, level, name, value, length));
  };
  const bool waits = SocketOptions::governs_waiting(level, name);
  if (const int error = waits ? set(fd) : with_stand_in(fd, set)) return error;

  const bool did_reset = resets_on_close();
  options_.record(level, name, {static_cast<const std::byte*>(value), value ? length : 0});
  if (stage_ == Stage::kRelayed && did_reset != resets_on_close()) {
    tell_relay(did_reset ? Relay::Request::kDrainOnClose : Relay::Request::kResetOnClose);
  }
  if ((level == SOL_SOCKET && name == SO_KEEPALIVE) ||
      (level == IPPROTO_TCP && name == TCP_KEEPIDLE)) {
    const int seconds = with_stand_in(fd, keep_alive_seconds);
    options_.keep_alive = seconds > 0 ? std::chrono::seconds(seconds) : kForever;
    if (link_ && link_->connection()) link_->connection()->keep_alive(options_.keep_alive);
  }
  if ((level == IPPROTO_IP && name == IP_TOS) || (level == IPPROTO_IPV6 && name == IPV6_TCLASS)) {
    change_traffic_class(fd);
  }
  if (level != SOL_SOCKET) return 0;
  if (name == SO_RCVLOWAT) {
    update_lane();
    wake();
  }
  if ((name == SO_SNDBUF || name == SO_RCVBUF) && (stage_ == Stage::kFresh || listener_)) {
    // The kernel's limits hold, except for rsockets' programs.
    const auto granted = static_cast<std::size_t>(int_option(fd, level, name));
    Options& sizes = settings_.options;
    (name == SO_SNDBUF ? sizes.send_buffer_bytes : sizes.receive_buffer_bytes) =
        paths_ == Paths::kEither ? std::min(granted, Options::kMaxBufferBytes)
                                 : buffer_bytes(value);
    if (listener_) listener_->set_settings(settings_);
  }
  return 0;
}

Answer Socket::get_option(int fd, int level, int name, void* value, socklen_t* length) {
  if (stage_ == Stage::kTcp || length == nullptr || static_cast<int>(*length) < 0 ||
      (value == nullptr && *length != 0)) {
    return kAskKernel;
  }
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (dial_) advance_dial();
  if (const std::optional<int> own = own_option(level, name))
    return copy_option(*own, value, length);

  const auto get = [&](int from) {
    return from_libc(libc::getsockopt(from, level, name, value, length));
  };
  const bool is_error = level == SOL_SOCKET && name == SO_ERROR;
  if (is_error || SocketOptions::governs_waiting(level, name)) return get(fd);
  const int result = with_stand_in(fd, get);
  if (result == 0 && level == IPPROTO_TCP && name == TCP_INFO) {
    describe({static_cast<std::byte*>(value), *length});
  }
  return result;
}

Answer Socket::control(unsigned long request, void* argument) {
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (dial_) advance_dial();
  const bool counts = request == FIONREAD || request == SIOCOUTQ || request == SIOCOUTQNSD;
  if (!link_ || !counts || argument == nullptr) return kAskKernel;
  *static_cast<int*>(argument) =
      static_cast<int>(request == FIONREAD ? link_->unread() : link_->unacknowledged());
  return 0;
}

void Socket::set_nonblocking(bool is_nonblocking) {
  const std::scoped_lock lock(mutex_);
  is_nonblocking_ = is_nonblocking;
  update_lane();
}

sockets::Settings Socket::settings() {
  const std::scoped_lock lock(mutex_);
  sockets::Settings settings = settings_;
  if (link_ && link_->connection()) settings.options = link_->connection()->options();
  return settings;
}

Status Socket::set_settings(const sockets::Settings& settings) {
  const std::scoped_lock lock(mutex_);
  if (stage_ != Stage::kFresh && !listener_) return kTooLate;
  if (const auto resolved = sockets::resolve(settings); !resolved) return resolved.error();
  settings_ = settings;
  if (listener_) listener_->set_settings(settings_);
  return {};
}

Result<std::shared_ptr<sockets::Connection>> Socket::connection() {
  const std::scoped_lock lock(mutex_);
  if (dial_) advance_dial();
  if (!link_ || !link_->connection()) return sockets::kNotConnected;
  const std::shared_ptr<sockets::Connection>& connection = link_->connection();
  connection->patience().nonblocking = is_nonblocking_;
  connection->patience().send = options_.send_timeout;
  connection->patience().receive = options_.receive_timeout;
  return connection;
}

// `address` is the peer's, or a listener's own. The IPv6 wildcard has one class for both families.
std::optional<std::uint8_t> Socket::traffic_class(int fd, const Address& address) {
  const bool is_ipv6 = unmapped(address).is_ipv6();
  std::optional<std::uint8_t> chosen = options_.traffic_class(fd, is_ipv6);
  if (!chosen && is_ipv6 && address.is_wildcard()) chosen = options_.traffic_class(fd, false);
  return chosen ? chosen : settings::current().fabric.traffic_class;
}

// A connected queue pair cannot change its class. TCP's can, so programs expect no error.
void Socket::change_traffic_class(int fd) {
  if (listener_) {
    settings_.fabric.traffic_class = traffic_class(fd, ends_.local);
    listener_->set_settings(settings_);
  } else if (stage_ != Stage::kFresh) {
    settings::log(
        "the connection with {} keeps its traffic class: set it before connect() or on the "
        "listener, or use WEIR_TOS",
        ends_.peer);
  }
}

// Calls `call` on a kernel TCP socket that has this one's options.
int Socket::with_stand_in(int fd, const std::function<int(int)>& call) {
  if (!relay_ && stage_ != Stage::kRelayed) return call(fd);
  const int stand_in = from_libc(libc::socket(family_, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (stand_in < 0) return stand_in;
  options_.apply_to(stand_in);
  const int result = call(stand_in);
  libc::close(stand_in);
  return result;
}

std::optional<int> Socket::own_option(int level, int name) {
  if (level != SOL_SOCKET) return std::nullopt;
  if (name == SO_ERROR && link_) return link_->take_error();
  if (name == SO_ACCEPTCONN && listener_) return 1;
  if (paths_ == Paths::kEither || (name != SO_SNDBUF && name != SO_RCVBUF)) return std::nullopt;
  const Result<sockets::Settings> resolved = sockets::resolve(settings_);
  const Options& sizes = resolved ? resolved->options : settings_.options;
  return static_cast<int>(name == SO_SNDBUF ? sizes.send_buffer_bytes : sizes.receive_buffer_bytes);
}

// Only the state, which comes first, has a meaning here.
void Socket::describe(std::span<std::byte> tcp_info) {
  if (tcp_info.empty()) return;
  if (dial_) tcp_info.front() = std::byte{TCP_SYN_SENT};
  if (stage_ == Stage::kRelayed) tcp_info.front() = std::byte{TCP_ESTABLISHED};
  if (link_) tcp_info.front() = std::byte{link_->tcp_state()};
}

}  // namespace weir::posix
