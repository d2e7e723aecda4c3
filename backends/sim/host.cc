#include "backends/sim/host.h"

#include <algorithm>
#include <new>
#include <utility>

#include "backends/sim/endpoint.h"
#include "backends/sim/pages.h"
#include "core/transport/errors.h"

namespace weir::sim {
namespace {

using transport::EndpointId;
using transport::Event;
using transport::EventKind;

constexpr std::size_t kLargestRegionBytes = std::size_t{1} << 40;

constexpr Error kProtectionBroken{std::errc::connection_aborted,
                                  "the adapter ended the connection, which broke its protection"};

constexpr Error kOverrun{std::errc::connection_aborted,
                         "a completion queue overran; create it with room for all its queue pairs"};
constexpr Error kTooManyCompletions{
    std::errc::invalid_argument, "the device has no completion queue that large; see its limits"};

// Whether a listener on `local` takes connections to `destination`, on the same port.
bool covers(const Address& local, bool only_ipv6, const Address& destination) {
  if (!local.is_wildcard()) return local == destination;
  return destination.is_ipv6() ? local.is_ipv6() : !(local.is_ipv6() && only_ipv6);
}

std::size_t whole_pages(std::size_t bytes) {
  return (bytes + Pages::kPageBytes - 1) / Pages::kPageBytes * Pages::kPageBytes;
}

HostMemory::Use use_of(transport::Access access) {
  if (access == transport::Access::kLocal) return HostMemory::Use::kLocal;
  return access == transport::Access::kRemoteWrite ? HostMemory::Use::kRemoteWrite
                                                   : HostMemory::Use::kRemoteFetch;
}

const char* name_of(EventKind kind) {
  constexpr std::array kNames{"route resolved", "connect request", "established",
                              "disconnected",   "failed",          "completion event"};
  return kNames.at(static_cast<std::size_t>(kind));
}

}  // namespace

class Host::Acceptor final : public transport::Acceptor {
 public:
  Acceptor(Host& host, const Address& local, bool only_ipv6, const FabricOptions& fabric)
      : host_(host),
        id_(host.next_endpoint_++),
        local_(local),
        only_ipv6_(only_ipv6),
        fabric_(fabric) {
    host_.acceptors_.emplace(local.port(), this);
    ++host_.resources_.acceptors;
  }
  ~Acceptor() override {
    host_.close_acceptor(*this);
    --host_.resources_.acceptors;
  }

  [[nodiscard]] EndpointId id() const override { return id_; }
  [[nodiscard]] Address local_address() const override { return local_; }
  void set_fabric(const FabricOptions& fabric) override { fabric_ = fabric; }

  [[nodiscard]] const FabricOptions& fabric() const { return fabric_; }
  [[nodiscard]] bool takes(const Address& destination) const {
    return covers(local_, only_ipv6_, destination);
  }

 private:
  Host& host_;
  EndpointId id_;
  Address local_;
  bool only_ipv6_;
  FabricOptions fabric_;
};

class Host::CompletionQueue final : public transport::CompletionQueue {
 public:
  CompletionQueue(Host& host, std::uint32_t capacity)
      : host_(host),
        id_(host.next_endpoint_++),
        ring_(host.network_.environment, host.network_.scheduler, host.adapter_, capacity,
              host.device_.purges_completions) {
    host_.completion_queues_.emplace(ring_.cqn(), this);
    host_.resources_.queue_bytes += ring_.ring_bytes();
  }
  ~CompletionQueue() override {
    host_.await_commands("destroy CQ");
    host_.completion_queues_.erase(ring_.cqn());
    host_.resources_.queue_bytes -= ring_.ring_bytes();
    host_.completion_events_.drop(id_);
  }

  [[nodiscard]] EndpointId id() const override { return id_; }
  Result<std::size_t> poll(std::span<transport::Completion> completions) override {
    return ring_.poll(completions);
  }
  Status arm() override {
    ring_.arm();
    return {};
  }

  CompletionRing& ring() { return ring_; }

 private:
  Host& host_;
  EndpointId id_;
  CompletionRing ring_;
};

class Host::Region final : public transport::Region {
 public:
  // Each endpoint is a protection domain of its own. `pages` is null for the caller's own memory.
  Region(Host& host, EndpointId owner, std::unique_ptr<Pages> pages, std::span<std::byte> bytes,
         HostMemory::Use allowed)
      : host_(host),
        owner_(owner),
        pages_(std::move(pages)),
        bytes_(bytes),
        key_(host.adapter_.register_memory(bytes, static_cast<std::uint32_t>(owner), allowed)) {
    ++host_.resources_.regions;
    host_.resources_.locked_bytes += whole_pages(bytes_.size());
  }

  ~Region() override {
    host_.await_registration("deregister", bytes_.size(),
                             host_.network_.environment.profile().firmware.unpin_page);
    if (host_.find_endpoint(owner_) == nullptr) {
      host_.network_.environment.report_violation(host_.id_, "a region outlived endpoint {}",
                                                  owner_);
    }
    host_.adapter_.deregister_memory(key_);
    --host_.resources_.regions;
    host_.resources_.locked_bytes -= whole_pages(bytes_.size());
  }

  [[nodiscard]] std::span<std::byte> bytes() const override { return bytes_; }
  [[nodiscard]] std::uint32_t local_key() const override { return key_; }
  [[nodiscard]] std::uint32_t remote_key() const override { return key_; }

 private:
  Host& host_;
  EndpointId owner_;
  std::unique_ptr<Pages> pages_;
  std::span<std::byte> bytes_;
  std::uint32_t key_;
};

Host::Host(Network& network, HostId id, const sim::Device& device)
    : network_(network),
      id_(id),
      device_(device),
      runtime_(network.environment, network.scheduler, network.channels, id, device.memory_bytes),
      adapter_(network.fabric.add_adapter(*this, device.is_iwarp)),
      connection_events_(network.scheduler, network.channels,
                         [this](Event& event) { on_read(event); }),
      completion_events_(network.scheduler, network.channels,
                         [this](Event& event) { on_read(event); }) {}

// A request's endpoint calls back as it is destroyed.
Host::~Host() { connection_events_.drop_all(); }

bool Host::has_address(const Address& address) const {
  return std::ranges::find(addresses_, address.with_port(0)) != addresses_.end();
}

Resources Host::resources() const {
  Resources resources = resources_;
  resources.queue_pairs = endpoints_.size();
  resources.completion_queues = completion_queues_.size();
  resources.memory_bytes = runtime_.memory_bytes();
  return resources;
}

transport::DeviceLimits Host::limits() const {
  return {.max_queue_depth = std::clamp(device_.max_queue_depth, 1U, mlx5::kMaxRingEntries),
          .max_completions = CompletionRing::kMaxCapacity,
          .is_iwarp = device_.is_iwarp,
          .flushes_exactly = device_.flushes_exactly,
          .locked_memory_bytes = device_.locked_memory_bytes,
          .max_fetch_depth = network_.environment.profile().adapter.reads_in_flight,
          .has_atomics = !device_.is_iwarp};
}

Result<std::unique_ptr<transport::CompletionQueue>> Host::create_completion_queue(
    std::uint32_t capacity) {
  await_commands("create CQ");
  if (has_failed_) return transport::kDeviceFailed;
  if (capacity > CompletionRing::kMaxCapacity) return kTooManyCompletions;
  return {std::make_unique<CompletionQueue>(*this, capacity)};
}

Result<std::unique_ptr<transport::Acceptor>> Host::listen(const Address& local, bool only_ipv6,
                                                          const FabricOptions& fabric) {
  if (has_failed_) return transport::kDeviceFailed;
  if (!can_bind(local)) return transport::kNotAnRdmaAddress;
  const Result<Address> bound = claim_port(local, only_ipv6);
  if (!bound) return bound.error();
  return {std::make_unique<Acceptor>(*this, *bound, only_ipv6, fabric)};
}

Result<std::unique_ptr<transport::QueuePair>> Host::resolve(const Address& peer,
                                                            const Address& local,
                                                            const FabricOptions& fabric) {
  if (has_failed_) return transport::kDeviceFailed;
  if (!can_bind(local)) return transport::kNotAnRdmaAddress;

  const std::optional<Address> source = local.is_wildcard() ? source_for(peer) : local;
  const Result<Address> bound = claim_port(source.value_or(local).with_port(local.port()));
  if (!bound) return bound.error();

  std::optional<HostId> route = is_loopback(peer) ? id_ : network_.find_host(peer);
  if (!source || source->is_ipv6() != peer.is_ipv6()) route.reset();
  auto endpoint = std::make_unique<Endpoint>(network_, *this, *bound, peer);
  endpoint->set_fabric(fabric);
  endpoint->resolve(route);
  return {std::move(endpoint)};
}

bool Host::can_bind(const Address& local) const {
  return local.is_wildcard() || is_loopback(local) || has_address(local);
}

bool Host::is_taken(const Address& local, bool only_ipv6) const {
  const auto [begin, end] = acceptors_.equal_range(local.port());
  return std::any_of(begin, end, [&](const auto& entry) {
    return entry.second->takes(local) || covers(local, only_ipv6, entry.second->local_address());
  });
}

Result<Address> Host::claim_port(const Address& local, bool only_ipv6) {
  constexpr std::uint32_t kFirstFreePort = 32768;
  constexpr std::uint32_t kFreePorts = 28232;

  if (local.port() != 0 && !is_taken(local, only_ipv6)) return local;
  for (std::uint32_t tries = 0; local.port() == 0 && tries < kFreePorts; ++tries) {
    const Address candidate =
        local.with_port(static_cast<std::uint16_t>(kFirstFreePort + ports_picked_++ % kFreePorts));
    if (!is_taken(candidate, only_ipv6)) return candidate;
  }
  return transport::kAddressInUse;
}

std::optional<Address> Host::source_for(const Address& peer) const {
  if (is_loopback(peer) || has_address(peer)) return peer;
  for (const Address& address : addresses_) {
    if (address.is_ipv6() == peer.is_ipv6()) return address;
  }
  return std::nullopt;
}

void Host::close_acceptor(const Acceptor& acceptor) {
  const auto [begin, end] = acceptors_.equal_range(acceptor.local_address().port());
  const auto entry = std::find_if(begin, end, [&](const auto& e) { return e.second == &acceptor; });
  if (entry != end) acceptors_.erase(entry);
  // This refuses the requests that nobody has seen.
  connection_events_.drop(acceptor.id());
}

void Host::await_commands(const char* stage, std::uint32_t count) {
  network_.scheduler.block(stage, count * network_.environment.profile().firmware.command);
}

void Host::await_registration(const char* stage, std::size_t bytes, Picoseconds each_page) {
  network_.scheduler.block(stage, network_.environment.profile().firmware.registration +
                                      whole_pages(bytes) / Pages::kPageBytes * each_page);
}

void Host::on_read(Event& event) {
  if (event.kind == EventKind::kCompletion) {
    for (const auto& entry : completion_queues_) {
      if (entry.second->id() == event.endpoint) entry.second->ring().on_event_taken();
    }
  } else if (event.kind == EventKind::kConnectRequest) {
    Endpoint& request = *find_endpoint(event.queue_pair->info().id);
    request.set_fabric(find_acceptor(request.info().local)->fabric());
  } else if (event.kind == EventKind::kEstablished) {
    // As in librdmacm, a connector's queue pair is started by whoever reads the reply.
    const Endpoint* endpoint = find_endpoint(event.endpoint);
    if (endpoint != nullptr && endpoint->is_connector())
      await_commands("start QP", Endpoint::kCommandsToStart);
  }
}

void Host::raise(Event event) {
  Environment& environment = network_.environment;
  environment.record(id_, event.endpoint, static_cast<std::uint8_t>(event.kind));
  environment.log(id_, "endpoint {}: {}{}{}", event.endpoint, name_of(event.kind),
                  event.error ? "" : ": ", event.error ? "" : event.error.error().message());
  EventChannel& channel =
      event.kind == EventKind::kCompletion ? completion_events_ : connection_events_;
  channel.push(std::move(event), environment.profile().cpu.wake + environment.delay());
}

void Host::on_completion_event(std::uint32_t cqn) {
  const auto queue = completion_queues_.find(cqn);
  if (queue != completion_queues_.end()) raise({EventKind::kCompletion, queue->second->id()});
}

void Host::on_completion_queue_error(std::uint32_t cqn) {
  CompletionQueue& queue = *completion_queues_.at(cqn);
  raise({.kind = EventKind::kFailed, .endpoint = queue.id(), .error = kOverrun});
  for (const auto& entry : queue.ring().drivers()) {
    const auto owner = owners_by_qpn_.find(entry.first);
    if (owner == owners_by_qpn_.end()) continue;
    raise({.kind = EventKind::kFailed, .endpoint = owner->second, .error = kOverrun});
  }
}

void Host::on_queue_pair_error(std::uint32_t qpn) {
  raise(
      {.kind = EventKind::kFailed, .endpoint = owners_by_qpn_.at(qpn), .error = kProtectionBroken});
}

void Host::receive(const Message& message) {
  if (has_failed_) return;
  if (message.kind == Message::Kind::kRequest) return receive_request(message);
  if (Endpoint* endpoint = find_endpoint(message.to)) return endpoint->receive(message);
  if (message.kind == Message::Kind::kReply) {
    network_.send(network_.after_step(), message.answer(Message::Kind::kReject));
  }
}

const Host::Acceptor* Host::find_acceptor(const Address& destination) const {
  const auto [begin, end] = acceptors_.equal_range(destination.port());
  const auto entry =
      std::find_if(begin, end, [&](const auto& e) { return e.second->takes(destination); });
  return entry != end ? entry->second : nullptr;
}

void Host::receive_request(const Message& request) {
  const Acceptor* acceptor = find_acceptor(request.destination);
  if (acceptor == nullptr) {
    return network_.send(network_.after_step(), request.answer(Message::Kind::kReject));
  }
  auto endpoint = std::make_unique<Endpoint>(network_, *this, request.destination, request.source);
  endpoint->receive(request);
  raise({EventKind::kConnectRequest, acceptor->id(), std::move(endpoint), request.private_data});
}

Endpoint* Host::find_endpoint(EndpointId id) const {
  const auto entry = endpoints_.find(id);
  return entry != endpoints_.end() ? entry->second : nullptr;
}

EndpointId Host::add_endpoint(Endpoint& endpoint) {
  endpoints_.emplace(next_endpoint_, &endpoint);
  return next_endpoint_++;
}

CompletionRing* Host::find_ring(const transport::CompletionQueue& queue) const {
  for (const auto& entry : completion_queues_) {
    if (entry.second == &queue) return &entry.second->ring();
  }
  return nullptr;
}

std::uint32_t Host::add_queues(const Driver& driver, EndpointId owner, transport::Service service) {
  resources_.queue_bytes += driver.ring_bytes();
  owners_by_qpn_.emplace(driver.qpn(), owner);
  // The adapter never gives a number twice, and a datagram is addressed by the adapter's.
  if (freed_numbers_.empty() || service == transport::Service::kDatagram) return driver.qpn();
  const std::uint32_t number = freed_numbers_.back();
  freed_numbers_.pop_back();
  return number;
}

void Host::remove_endpoint(EndpointId id, const Driver* driver) {
  endpoints_.erase(id);
  if (driver == nullptr) return;
  resources_.queue_bytes -= driver->ring_bytes();
  owners_by_qpn_.erase(driver->qpn());
  if (!device_.purges_completions) freed_numbers_.push_back(driver->number());
}

// Other tasks may take the room while this one waits, so the limit is looked at twice.
Status Host::pin(std::size_t bytes) {
  const auto fits = [&] {
    const std::size_t limit =
        std::min(device_.locked_memory_bytes, kLargestRegionBytes + resources_.locked_bytes);
    const std::size_t room = limit - std::min(limit, resources_.locked_bytes);
    return bytes <= room && whole_pages(bytes) <= room;
  };
  if (fits())
    await_registration("register", bytes, network_.environment.profile().firmware.pin_page);
  if (has_failed_) return transport::kDeviceFailed;
  if (refusal_in_ && (*refusal_in_)-- == 0) {
    refusal_in_.reset();
    return transport::kLockedMemoryLimit;
  }
  return fits() ? Status{} : transport::kLockedMemoryLimit;
}

Result<std::unique_ptr<transport::Region>> Host::allocate(EndpointId owner, std::size_t bytes,
                                                          transport::Access access) {
  if (const Status status = pin(bytes); !status) return status.error();
  try {
    auto pages = std::make_unique<Pages>(bytes);
    const std::span<std::byte> memory = pages->bytes();
    return {std::make_unique<Region>(*this, owner, std::move(pages), memory, use_of(access))};
  } catch (const std::bad_alloc&) {
    return transport::kLockedMemoryLimit;
  }
}

Result<std::unique_ptr<transport::Region>> Host::expose(EndpointId owner,
                                                        std::span<std::byte> memory) {
  if (const Status status = pin(memory.size()); !status) return status.error();
  return {std::make_unique<Region>(*this, owner, nullptr, memory, HostMemory::Use::kRemoteWrite)};
}

void Host::kill() {
  network_.scheduler.kill(id_);
  acceptors_.clear();
  for (const auto& entry : endpoints_) entry.second->disconnect_at_once();
  connection_events_.drop_all();
  completion_events_.drop_all();
}

void Host::fail_queue_pairs() {
  for (const auto& entry : endpoints_) entry.second->fail_queue_pair();
}

void Host::fail_device() {
  has_failed_ = true;
  const auto tell = [&](EndpointId id) {
    raise({.kind = EventKind::kFailed, .endpoint = id, .error = transport::kDeviceFailed});
  };
  for (const auto& entry : endpoints_) {
    entry.second->disconnect_at_once();
    tell(entry.first);
  }
  for (const auto& entry : acceptors_) tell(entry.second->id());
}

}  // namespace weir::sim
