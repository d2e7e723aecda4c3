#include "backends/shm/port.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "backends/shm/queue_pair.h"
#include "core/transport/loopback.h"

namespace weir::shm {
namespace {

using transport::Event;
using transport::EventKind;

// An honest connector sends its request at once. Past this many, the oldest is dropped.
constexpr std::size_t kMostCallers = 128;

// A socket that cannot be emptied for want of descriptors must not stay ready.
constexpr std::uint32_t kOnNewCallers = EPOLLIN | EPOLLET;

std::optional<Address> loopback_address(const sockaddr_in6& stated) {
  const Result<Address> address =
      Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&stated), sizeof stated);
  if (!address || !transport::is_loopback(*address)) return std::nullopt;
  return transport::unmapped(*address);
}

Descriptor copy_of(Descriptors& descriptors, int number) {
  Result<Descriptor> copy = descriptors.open([&] { return fcntl(number, F_DUPFD_CLOEXEC, 0); });
  return copy ? std::move(*copy) : Descriptor();
}

}  // namespace

bool Binding::takes(const Address& other) const {
  if (!address.is_wildcard()) return address == other;
  return address.is_ipv6() ? other.is_ipv6() || !only_ipv6 : !other.is_ipv6();
}

Result<std::shared_ptr<Port>> Port::open(Device& device, std::uint16_t number) {
  Result<Socket> socket = Socket::bind(device.descriptors, number);
  if (!socket) return socket.error();
  const int descriptor = socket->number();
  if (listen(descriptor, SOMAXCONN) != 0) return failure(errno);
  auto port = std::make_shared<Port>(device, std::move(*socket));
  port->spare_ = copy_of(device.descriptors, descriptor);
  if (!port->spare_) return failure(EMFILE);
  const Status watched = device.connection_events.watch(descriptor, kOnNewCallers, *port);
  if (!watched) return watched.error();
  return port;
}

// Each Socket takes care of what its connector left in it.
Port::~Port() {
  device_.connection_events.forget(socket_.number());
  while (!callers_.empty()) dismiss(callers_.front());
  socket_.hang_up();
  while (refuse_one()) {
  }
}

Status Port::add(const Binding& binding) {
  const auto overlaps = [&](const Binding& other) {
    return other.takes(binding.address) || binding.takes(other.address);
  };
  if (std::ranges::any_of(bindings_, overlaps)) return kPortInUse;
  bindings_.push_back(binding);
  return {};
}

void Port::remove(transport::EndpointId id) {
  std::erase_if(bindings_, [&](const Binding& binding) { return binding.id == id; });
}

// One connector at a time. Watching anew reports the socket again if it has more.
void Port::on_ready(std::vector<Event>& events) {
  if (Result<Socket> accepted = socket_.accept(); !accepted) {
    if (accepted.error().code() != std::errc::too_many_files_open) return;
    if (!refuse_one()) return;
    report(accepted.error(), events);
  } else {
    if (callers_.size() == kMostCallers) dismiss(callers_.front());
    Caller& caller = callers_.emplace_back(*this, std::move(*accepted));
    hear(caller, events);
  }
  static_cast<void>(device_.connection_events.watch(socket_.number(), kOnNewCallers, *this));
}

bool Port::refuse_one() {
  spare_ = {};
  const bool was_accepted = static_cast<bool>(socket_.accept());
  spare_ = copy_of(device_.descriptors, socket_.number());
  return was_accepted;
}

// A connector is refused by closing its socket.
void Port::hear(Caller& caller, std::vector<Event>& events) {
  const Socket::Received received = caller.socket.receive();
  Status status;
  if (std::holds_alternative<Socket::Nothing>(received)) {
    status = device_.connection_events.watch(caller.socket.number(), EPOLLIN, caller);
    if (status) return;
  }
  Socket socket = dismiss(caller);
  if (const auto* error = std::get_if<Error>(&received)) status = *error;
  if (const auto* request = std::get_if<Socket::Message>(&received)) {
    status = admit(socket, *request, events);
  }
  // A stranger's nonsense is no failure of this host's.
  if (!status && status.error().code() != kBadPeer.code()) report(status.error(), events);
}

Status Port::admit(Socket& socket, const Socket::Message& request, std::vector<Event>& events) {
  const std::optional<Address> from = loopback_address(request.hello.from);
  const std::optional<Address> to = loopback_address(request.hello.to);
  if (request.hello.kind != Hello::Kind::kRequest || !from || !to || to->port() != number() ||
      from->is_ipv6() != to->is_ipv6() || !socket.may_peer_have(from->port())) {
    return kBadPeer;
  }
  const auto binding = std::ranges::find_if(bindings_, [&](auto& each) { return each.takes(*to); });
  if (binding == bindings_.end()) return {};

  Result<Arena> arena = Arena::map(device_.descriptors, request.arena);
  if (!arena) return arena.error().code() == kNoMemory.code() ? kNoMemory : kBadPeer;
  events.push_back(
      {EventKind::kConnectRequest, binding->id,
       std::make_unique<QueuePair>(device_, std::move(socket), *to, *from, std::move(*arena)),
       request.hello.private_data});
  return {};
}

void Port::report(Error error, std::vector<Event>& events) const {
  for (const Binding& binding : bindings_) {
    events.push_back({.kind = EventKind::kConnectRequest, .endpoint = binding.id, .error = error});
  }
}

Socket Port::dismiss(Caller& caller) {
  device_.connection_events.forget(caller.socket.number());
  Socket socket = std::move(caller.socket);
  callers_.remove_if([gone = &caller](const Caller& each) { return &each == gone; });
  return socket;
}

}  // namespace weir::shm
