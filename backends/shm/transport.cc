#include "backends/shm/transport.h"

#include <utility>

#include "backends/shm/port.h"
#include "backends/shm/queue_pair.h"
#include "core/transport/loopback.h"

namespace weir::shm {
namespace {

using transport::is_loopback;
using transport::unmapped;

class Acceptor final : public transport::Acceptor {
 public:
  Acceptor(EventSource& events, std::shared_ptr<Port> port, transport::EndpointId id,
           const Address& address)
      : events_(events), port_(std::move(port)), id_(id), address_(address) {}
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;

  ~Acceptor() override {
    const auto lock = events_.lock();
    port_->remove(id_);
    port_.reset();
  }

  [[nodiscard]] transport::EndpointId id() const override { return id_; }
  [[nodiscard]] Address local_address() const override { return address_; }
  void set_fabric(const FabricOptions& /*fabric*/) override {}

 private:
  EventSource& events_;
  std::shared_ptr<Port> port_;
  const transport::EndpointId id_;
  const Address address_;
};

// The address that the kernel would put in a wildcard's place, in the form of `like`.
Address or_loopback(const Address& address, const Address& like) {
  if (!address.is_wildcard()) return address;
  const char* const ipv6 = unmapped(like).is_ipv6() ? "[::1]:0" : "[::ffff:127.0.0.1]:0";
  return Address::parse(like.is_ipv6() ? ipv6 : "127.0.0.1:0")->with_port(address.port());
}

}  // namespace

Status Transport::open() {
  const Status status = device_.connection_events.open(device_.descriptors);
  return status ? device_.completion_events.open(device_.descriptors) : status;
}

Result<std::unique_ptr<transport::Acceptor>> Transport::listen(const Address& local, bool only_ipv6,
                                                               const FabricOptions& /*fabric*/) {
  if (!local.is_wildcard() && !is_loopback(local)) return kNotLoopback;
  if (const Status opened = open(); !opened) return opened.error();

  const auto lock = device_.connection_events.lock();
  std::erase_if(ports_, [](const auto& entry) { return entry.second.expired(); });
  const auto known = ports_.find(local.port());
  const Result<std::shared_ptr<Port>> port =
      known == ports_.end() ? Port::open(device_, local.port()) : known->second.lock();
  if (!port) return port.error();
  ports_[(*port)->number()] = *port;

  const Address address = local.with_port((*port)->number());
  const Binding binding{device_.next_id(), unmapped(address), only_ipv6};
  if (const Status added = (*port)->add(binding); !added) return added.error();
  return {std::make_unique<Acceptor>(device_.connection_events, *port, binding.id, address)};
}

// A connector takes a port too, so that no two have the same address.
Result<std::unique_ptr<transport::QueuePair>> Transport::resolve(const Address& peer,
                                                                 const Address& local,
                                                                 const FabricOptions& /*fabric*/) {
  const Address to = or_loopback(peer, peer);
  const Address from = or_loopback(local, to);
  if (!is_loopback(to) || !is_loopback(from) ||
      unmapped(to).is_ipv6() != unmapped(from).is_ipv6()) {
    return kNotLoopback;
  }
  if (const Status opened = open(); !opened) return opened.error();
  Result<Socket> socket = Socket::bind(device_.descriptors, from.port());
  if (!socket) return socket.error();

  const Address bound = from.with_port(socket->port());
  auto pair = std::make_unique<QueuePair>(device_, std::move(*socket), bound, to);
  device_.connection_events.post({transport::EventKind::kRouteResolved, pair->info().id});
  return {std::move(pair)};
}

}  // namespace weir::shm
