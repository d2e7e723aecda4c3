// A listener's ports, and accepting from them.
#include "tools/posix/listener.h"

#include <poll.h>

#include <array>

#include "backends/linux/status/directory.h"
#include "core/settings/log.h"
#include "tools/posix/process.h"
#include "tools/posix/relay.h"

namespace weir::posix {

Status Listener::open(bool may_wait) {
  const std::scoped_lock lock(mutex_);
  const Status status = take_door();
  if (!status) give_up(status.error());
  wants_door_ = status || (may_wait && status.error().code() == std::errc::address_in_use);
  is_tcp_only_ = !wants_door_;
  if (wants_door_ && !door_) enlist();
  return status;
}

Address Listener::address() {
  const std::scoped_lock lock(mutex_);
  return terms_.address;
}

void Listener::set_settings(const sockets::Settings& settings) {
  const std::scoped_lock lock(mutex_);
  terms_.settings.options = settings.options;
  terms_.settings.fabric = settings.fabric;
  terms_.settings.iomap_slots = settings.iomap_slots;
  for (const Port& port : {door_, side_port_}) {
    if (port) static_cast<void>(port->set_settings(terms_.settings));
  }
}

void Listener::set_backlog(int backlog) {
  const std::scoped_lock lock(mutex_);
  terms_.backlog = backlog;
  for (const Port& port : {door_, side_port_}) {
    if (port) port->set_backlog(backlog);
  }
}

void Listener::use() {
  if (is_present_) return;
  const std::scoped_lock lock(mutex_);
  is_present_ = true;
  if (is_tcp_only_) return;
  wants_door_ = true;
  if (!hall_ && (door_ || seek_door() == kNever)) return;
  enlist();
  if (is_enlisted_) tend();
}

bool Listener::has_arrival() {
  const std::scoped_lock lock(mutex_);
  if (hall_may_have_arrival_) hall_may_have_arrival_ = (events_of(*hall_, POLLIN) & POLLIN) != 0;
  return hall_may_have_arrival_ || fetch();
}

std::optional<Listener::Arrival> Listener::take() {
  const std::scoped_lock lock(mutex_);
  if (hall_) {
    std::byte tag{};
    OwnDescriptor relayed;
    receive_descriptor(*hall_, {&tag, 1}, 0, relayed);
    if (const std::optional<Ends> ends = relayed ? Relay::ends_of(*relayed) : std::nullopt) {
      return Arrival{.relayed = std::move(relayed), .ends = *ends};
    }
  }
  if (!fetch()) return std::nullopt;
  Arrival arrival = take_fetched();
  if (hall_ && fetch()) wake();  // The next one's time has begun.
  return arrival;
}

void Listener::close() {
  const std::scoped_lock lock(mutex_);
  for (const Port& port : {door_, side_port_}) {
    if (port) port->remove_watcher(*socket_);
  }
  socket_ = nullptr;
  is_present_ = wants_door_ = false;
  closed_at_ = now();
  hall_may_have_arrival_ = false;
  hang_up(hall_);
  if (office_ && is_enlisted_) {
    tend();
  } else {
    finish();
  }
  wake();
}

void Listener::suspend() {
  const std::scoped_lock lock(mutex_);
  close_ports();
}

void Listener::resume() {
  const std::scoped_lock lock(mutex_);
  if (!wants_door_ || (seek_door() == kNever && !hall_)) return;
  enlist();
}

Result<Listener::Port> Listener::open_port(const Address& address) {
  if (Status usable = Process::check_rdma(); !usable) return usable.error();
  Result<Port> port = sockets::ListeningPort::listen(Process::get().progress(), unmapped(address),
                                                     terms_.settings, terms_.backlog);
  if (!port) return port;
  (*port)->add_watcher(*socket_);
  (*port)->add_watcher(*this);
  return port;
}

void Listener::close_port(Port& port) {
  if (!port) return;
  if (socket_ != nullptr) port->remove_watcher(*socket_);
  port->remove_watcher(*this);
  std::exchange(port, nullptr)->close();
}

Status Listener::take_door() {
  Result<Port> port = open_port(terms_.address);
  if (!port) return port.error();
  door_ = std::move(*port);
  terms_.address = terms_.address.with_port(door_->local_address().port());
  constexpr std::array kMedia{"RDMA", "shared memory", "RDMA and shared memory"};
  settings::log("{} listens on {}", terms_.address,
                kMedia.at(static_cast<std::size_t>(door_->medium())));
  publish(nullptr);
  socket_->wake();
  return {};
}

void Listener::give_up(Error error) {
  settings::log("{} listens on TCP only: {}", terms_.address, error.message());
  publish(error.message());
  is_tcp_only_ = true;
  wants_door_ = false;
}

void Listener::publish(const char* reason) {
  const status::Path path = reason != nullptr  ? status::Path::kTcp
                            : terms_.takes_tcp ? status::Path::kRdmaAndTcp
                            : door_            ? status::Directory::path_of(door_->medium())
                                               : status::Path::kRdma;
  entry_.publish({.descriptor = terms_.descriptor,
                  .state = status::State::kListening,
                  .path = path,
                  .local = terms_.address,
                  .reason = reason != nullptr ? reason : ""});
}

// A refusal is not the program's concern: its client turns to TCP.
bool Listener::fetch() {
  for (Port* port : {&side_port_, &door_}) {
    while (!fetched_ && *port && (*port)->readiness(false).readable) {
      Result<std::shared_ptr<sockets::Connection>> connection = (*port)->accept();
      if (connection) {
        fetched_ = std::move(*connection);
        fetched_at_ = now();
        break;
      }
      const char* const reason = connection.error().message();
      settings::log("{} refused an RDMA client: {}", terms_.address, reason);
      if (!(*port)->readiness(false).failed) continue;
      close_port(*port);
      publish(reason);
    }
  }
  return fetched_ != nullptr;
}

Listener::Arrival Listener::take_fetched() {
  const int family = terms_.address.as_sockaddr()->sa_family;
  const Ends ends{in_family(fetched_->local_address(), family).with_port(terms_.address.port()),
                  in_family(fetched_->peer_address(), family)};
  return {.connection = std::move(fetched_), .ends = ends};
}

void Listener::close_ports() {
  close_port(door_);
  close_port(side_port_);
  if (fetched_) std::exchange(fetched_, nullptr)->abort();
  for (Member& member : members_) hang_up(member.line);
  members_.clear();
  hang_up(line_);
  is_member_ = false;
  retry_delay_ = next_try_ = {};
}

void Listener::finish() {
  is_finished_ = true;
  close_ports();
  hang_up(office_);
  entry_.withdraw();
}

}  // namespace weir::posix
