// The public handles. Each passes its calls on, once it knows that it is open.
#include "weir/socket.h"

#include <utility>

#include "core/socket/blocking.h"
#include "core/socket/connection.h"
#include "core/socket/errors.h"
#include "core/socket/listening_port.h"

namespace weir {

using sockets::kNotOpen;
namespace blocking = sockets::blocking;

Socket::Socket() = default;
Socket::Socket(std::shared_ptr<sockets::Connection> connection)
    : connection_(std::move(connection)) {}
Socket::Socket(Socket&& other) noexcept = default;
Socket::~Socket() { close(); }

Socket& Socket::operator=(Socket&& other) noexcept {
  const Socket old(std::exchange(connection_, std::move(other.connection_)));
  return *this;
}

Result<std::size_t> Socket::send(ConstBytes data, Flags flags) {
  return is_open() ? blocking::send(*connection_, data, flags) : kNotOpen;
}

Result<std::size_t> Socket::send_vector(std::span<const ConstBytes> pieces, Flags flags) {
  return is_open() ? blocking::send(*connection_, pieces, flags) : kNotOpen;
}

Result<std::size_t> Socket::receive(Bytes buffer, Flags flags) {
  return is_open() ? blocking::receive(*connection_, buffer, flags) : kNotOpen;
}

Result<std::size_t> Socket::receive_vector(std::span<const Bytes> pieces, Flags flags) {
  return is_open() ? blocking::receive(*connection_, pieces, flags) : kNotOpen;
}

Status Socket::shutdown(Shutdown how) { return is_open() ? connection_->shutdown(how) : kNotOpen; }

Status Socket::drain() { return is_open() ? blocking::drain(*connection_) : kNotOpen; }

void Socket::close() {
  if (is_open()) connection_->close();
  connection_.reset();
}

void Socket::abort() {
  if (is_open()) connection_->abort();
  connection_.reset();
}

void Socket::set_nonblocking(bool nonblocking) {
  if (is_open()) connection_->patience().nonblocking = nonblocking;
}

void Socket::set_send_timeout(Duration timeout) {
  if (is_open()) connection_->patience().send = timeout;
}

void Socket::set_receive_timeout(Duration timeout) {
  if (is_open()) connection_->patience().receive = timeout;
}

bool Socket::is_open() const { return opened(connection_) != nullptr; }

Status Socket::status() const { return is_open() ? connection_->status() : kNotOpen; }

Address Socket::local_address() const {
  return is_open() ? connection_->local_address() : Address{};
}

Address Socket::peer_address() const { return is_open() ? connection_->peer_address() : Address{}; }

Options Socket::options() const { return is_open() ? connection_->options() : Options{}; }

Statistics Socket::statistics() const {
  return is_open() ? connection_->statistics() : Statistics{};
}

Listener::Listener() = default;
Listener::Listener(std::shared_ptr<sockets::ListeningPort> port) : port_(std::move(port)) {}
Listener::Listener(Listener&& other) noexcept = default;
Listener::~Listener() { close(); }

Listener& Listener::operator=(Listener&& other) noexcept {
  const Listener old(std::exchange(port_, std::move(other.port_)));
  return *this;
}

Result<Socket> Listener::accept() {
  if (!is_open()) return kNotOpen;
  auto connection = blocking::accept(*port_);
  if (!connection) return connection.error();
  return Socket(std::move(*connection));
}

void Listener::close() {
  if (is_open()) port_->close();
  port_.reset();
}

void Listener::set_nonblocking(bool nonblocking) {
  if (is_open()) port_->patience().nonblocking = nonblocking;
}

void Listener::set_accept_timeout(Duration timeout) {
  if (is_open()) port_->patience().accept = timeout;
}

bool Listener::is_open() const { return opened(port_) != nullptr; }

Address Listener::local_address() const { return is_open() ? port_->local_address() : Address{}; }

}  // namespace weir
