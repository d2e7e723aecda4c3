#include "core/socket/listening_port.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/socket/connection.h"
#include "core/socket/errors.h"
#include "core/transport/assert.h"

namespace weir::sockets {
namespace {

struct Ports {
  ListeningPort::Acceptors acceptors;
  Address address;
};

// A wildcard does without adapters where there are none, and without a loopback port that no client
// would trust. After any other failure some of its clients would be refused, or reach another
// program.
Result<Ports> open_ports(Progress& progress, const Address& local, const Settings& settings) {
  Ports ports{ListeningPort::Acceptors(progress.transports().size()), local};
  Status refusal;
  for (std::size_t i = 0; i < ports.acceptors.size(); ++i) {
    if (!local.is_wildcard() && i != progress.transport_for(local)) continue;
    auto acceptor = progress.transports()[i]->listen(local.with_port(ports.address.port()),
                                                     settings.only_ipv6, settings.fabric);
    if (acceptor) {
      ports.address = (*acceptor)->local_address();
      ports.acceptors[i] = std::move(*acceptor);
      continue;
    }
    refusal = acceptor.error();
    const std::errc bearable = progress.transports()[i]->is_local() ? std::errc::permission_denied
                                                                    : std::errc::no_such_device;
    if (refusal.error().code() != bearable) return refusal.error();
  }
  const auto is_open = [](const auto& acceptor) { return acceptor != nullptr; };
  if (std::ranges::none_of(ports.acceptors, is_open)) return refusal.error();
  return ports;
}

}  // namespace

Result<std::shared_ptr<ListeningPort>> ListeningPort::listen(Progress& progress,
                                                             const Address& local,
                                                             const Settings& settings,
                                                             int backlog) {
  const Result<Settings> resolved = resolve(settings);
  if (!resolved) return resolved.error();
  backlog = std::max(backlog, 1);
  return progress.keep([&]() -> Result<std::shared_ptr<ListeningPort>> {
    // A port that is free on the first transport may be taken on the next.
    constexpr int kTriesForAFreePort = 16;
    Result<Ports> ports = open_ports(progress, local, settings);
    for (int tries = 1; tries < kTriesForAFreePort && local.port() == 0 &&
                        ports.error().code() == std::errc::address_in_use;
         ++tries) {
      ports = open_ports(progress, local, settings);
    }
    if (!ports) return ports.error();
    return std::make_shared<ListeningPort>(progress, std::move(ports->acceptors), ports->address,
                                           *resolved, backlog);
  });
}

ListeningPort::ListeningPort(Progress& progress, Acceptors acceptors, const Address& local,
                             const Settings& settings, int backlog)
    : Endpoint(progress),
      progress_(progress),
      local_address_(local),
      backlog_(static_cast<std::size_t>(backlog)),
      acceptors_(std::move(acceptors)),
      settings_(settings) {
  for (std::size_t transport = 0; transport < acceptors_.size(); ++transport) {
    if (acceptors_[transport]) keys_.push_back({transport, acceptors_[transport]->id()});
  }
  WEIR_ASSERT(!keys_.empty() && backlog_ != 0);
  if (transport::Directory* const directory = progress.directory()) {
    line_ = directory->list_listener(local_address_, medium());
  }
}

transport::Medium ListeningPort::medium() const {
  const auto is_local = [&](EventKey key) {
    return progress_.transports()[key.transport]->is_local();
  };
  if (std::ranges::all_of(keys_, is_local)) return transport::Medium::kSharedMemory;
  return std::ranges::any_of(keys_, is_local) ? transport::Medium::kBoth : transport::Medium::kRdma;
}

Result<std::shared_ptr<Connection>> ListeningPort::accept() {
  const Lock lock = locked();
  if (!is_ready()) return kWouldBlock;
  if (queue_.empty()) return (refusal_ ? error_ : std::exchange(refusal_, {})).error();
  std::shared_ptr<Connection> connection = std::move(queue_.front());
  queue_.pop_front();
  return connection;
}

Readiness ListeningPort::readiness(bool /*will_sleep*/) {
  const Lock lock = locked();
  return {.readable = is_ready(), .failed = !error_};
}

Status ListeningPort::set_settings(const Settings& settings) {
  const Result<Settings> resolved = resolve(settings);
  const Lock lock = locked();
  if (!resolved) return resolved.error();
  for (const auto& acceptor : acceptors_) {
    if (acceptor && resolved->fabric != settings_.fabric) acceptor->set_fabric(resolved->fabric);
  }
  settings_ = *resolved;
  return {};
}

void ListeningPort::set_backlog(int backlog) {
  const Lock lock = locked();
  backlog_ = static_cast<std::size_t>(std::max(backlog, 1));
}

void ListeningPort::on_event(transport::Event& event) {
  if (event.kind == transport::EventKind::kConnectRequest) return on_request(event);
  const Lock lock = locked();
  if (error_) error_ = event.error;
  wake_watchers();
}

// A request is refused by letting go of its queue pair.
void ListeningPort::on_request(transport::Event& event) {
  const Result<protocol::Greeting> peer = protocol::Greeting::decode(event.private_data);
  Lock lock = locked();
  if (!event.error) {
    refusal_ = event.error;
    return wake_watchers();
  }
  if (!peer || !error_) return;
  const bool is_full = queue_.size() + handshakes_ >= backlog_;
  if (is_full) return;
  ++handshakes_;
  const Settings settings = settings_;
  lock.unlock();

  const Status accepted = Connection::accept(progress_, event, *peer, settings, shared_from_this());
  if (accepted) return;
  lock.lock();
  --handshakes_;
  // A client that gave up is no failure of this host's.
  if (accepted.error().code() == std::errc::connection_aborted) return;
  refusal_ = accepted;
  wake_watchers();
}

void ListeningPort::on_handshake_ended(std::shared_ptr<Connection> connection) {
  Lock lock = locked();
  WEIR_ASSERT(handshakes_ != 0);
  --handshakes_;
  if (!connection) return;
  if (acceptors_.empty()) {
    lock.unlock();
    return connection->abort();
  }
  queue_.push_back(std::move(connection));
  wake_watchers();
}

void ListeningPort::close() { end(&Connection::abort); }

void ListeningPort::drop() { end(&Connection::drop); }

void ListeningPort::end(void (Connection::*end_unaccepted)()) {
  Lock lock = locked();
  if (acceptors_.empty()) return;
  acceptors_.clear();
  line_.reset();
  error_ = kNotOpen;
  const auto unaccepted = std::exchange(queue_, {});
  wake_watchers();
  lock.unlock();

  for (const std::shared_ptr<Connection>& connection : unaccepted) (*connection.*end_unaccepted)();
  progress_.forget(keys_);
}

}  // namespace weir::sockets
