#include "core/socket/listening_port.h"

#include <algorithm>
#include <utility>

#include "core/protocol/referral.h"
#include "core/socket/connection.h"
#include "core/socket/deadline.h"
#include "core/socket/errors.h"

namespace weir::sockets {

Result<std::shared_ptr<ListeningPort>> ListeningPort::listen(Progress& progress,
                                                             const Address& local,
                                                             const Settings& settings,
                                                             int backlog) {
  const Result<Settings> resolved = resolve(settings);
  if (!resolved) return resolved.error();
  backlog = std::max(backlog, 1);
  return progress.keep([&]() -> Result<std::shared_ptr<ListeningPort>> {
    auto acceptor = progress.transport().listen(local, backlog, settings.only_ipv6);
    if (!acceptor) return acceptor.error();
    return std::make_shared<ListeningPort>(progress, std::move(*acceptor), *resolved, backlog);
  });
}

ListeningPort::ListeningPort(Progress& progress, std::unique_ptr<transport::Acceptor> acceptor,
                             const Settings& settings, int backlog)
    : Endpoint(progress),
      progress_(progress),
      runtime_(progress.runtime()),
      id_(acceptor->id()),
      local_address_(acceptor->local_address()),
      backlog_(static_cast<std::size_t>(backlog)),
      acceptor_(std::move(acceptor)),
      settings_(settings) {
  if (Directory* const directory = progress.directory())
    line_ = directory->list_listener(local_address_);
}

Result<std::shared_ptr<Connection>> ListeningPort::accept() {
  Lock lock = locked();
  const transport::Time deadline =
      deadline_after(runtime_.now(), nonblocking_ ? Duration::zero() : timeout_);
  while (!is_ready()) {
    if (runtime_.now() >= deadline) {
      lock.unlock();
      runtime_.pause();
      return kWouldBlock;
    }
    if (sleep(deadline, "to accept") == transport::Wake::kInterrupted && !is_ready()) {
      return kInterrupted;
    }
  }
  if (queue_.empty()) return (refusal_ ? error_ : std::exchange(refusal_, {})).error();
  std::shared_ptr<Connection> connection = std::move(queue_.front());
  queue_.pop_front();
  return connection;
}

Readiness ListeningPort::readiness(bool /*will_sleep*/) {
  const Lock lock = locked();
  return {.readable = is_ready(), .failed = !error_};
}

void ListeningPort::set_nonblocking(bool nonblocking) {
  const Lock lock = locked();
  nonblocking_ = nonblocking;
}

void ListeningPort::set_timeout(Duration timeout) {
  const Lock lock = locked();
  timeout_ = timeout;
}

Status ListeningPort::set_settings(const Settings& settings) {
  const Result<Settings> resolved = resolve(settings);
  const Lock lock = locked();
  if (resolved) settings_ = *resolved;
  return resolved.error();
}

void ListeningPort::set_backlog(int backlog) {
  const Lock lock = locked();
  backlog_ = static_cast<std::size_t>(std::max(backlog, 1));
}

void ListeningPort::refer_to(std::vector<std::uint16_t> ports) {
  const Lock lock = locked();
  referral_ports_ = std::move(ports);
}

void ListeningPort::on_event(transport::Event& event) {
  if (event.kind == transport::EventKind::kConnectRequest) return on_request(event);
  const Lock lock = locked();
  if (error_) error_ = event.error;
  wake_waiters();
}

// A request is refused by letting go of its queue pair.
void ListeningPort::on_request(transport::Event& event) {
  const Result<protocol::Greeting> peer = protocol::Greeting::decode(event.private_data);
  Lock lock = locked();
  if (!peer || !error_) return;
  const bool is_full = queue_.size() + handshakes_ >= backlog_;
  if (protocol::Referral::decode(
          std::span(event.private_data).subspan(protocol::Greeting::kBytes))) {
    const std::uint16_t own = local_address_.port();
    const std::uint16_t port =
        referral_ports_.empty() ? own : referral_ports_[referrals_++ % referral_ports_.size()];
    if (port != own) return event.queue_pair->refuse(protocol::Referral{port}.encode());
    if (is_full) return event.queue_pair->refuse(protocol::Referral{}.encode());
  }
  if (is_full) return;
  ++handshakes_;
  const Settings settings = settings_;
  lock.unlock();

  const Status accepted = Connection::accept(progress_, std::move(event.queue_pair), *peer,
                                             settings, shared_from_this());
  if (accepted) return;
  lock.lock();
  --handshakes_;
  // A client that gave up is no failure of this host's.
  if (accepted.error().code() == std::errc::connection_aborted) return;
  refusal_ = accepted;
  wake_waiters();
}

void ListeningPort::on_handshake_ended(std::shared_ptr<Connection> connection) {
  Lock lock = locked();
  --handshakes_;
  if (!connection) return;
  if (!acceptor_) {
    lock.unlock();
    return connection->abort();
  }
  queue_.push_back(std::move(connection));
  wake_waiters();
}

void ListeningPort::close() {
  Lock lock = locked();
  if (!acceptor_) return;
  acceptor_.reset();
  line_.reset();
  error_ = kNotOpen;
  const auto unaccepted = std::exchange(queue_, {});
  wake_waiters();
  lock.unlock();

  for (const std::shared_ptr<Connection>& connection : unaccepted) connection->abort();
  progress_.forget(id_);
}

}  // namespace weir::sockets
