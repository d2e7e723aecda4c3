#include "backends/sim/endpoint.h"

#include <algorithm>
#include <utility>

#include "core/transport/errors.h"
#include "core/transport/retries.h"

namespace weir::sim {
namespace {

using transport::EventKind;
using transport::QueueSizes;
using Kind = Message::Kind;

constexpr Error kOutOfOrder{std::errc::invalid_argument,
                            "the queue pair is not in a state that allows this call"};
constexpr Error kForeignQueue{std::errc::invalid_argument,
                              "the completion queue is of another device than the queue pair"};
constexpr Error kTooMuchPrivateData{std::errc::invalid_argument,
                                    "a connection carries at most 56 bytes of private data"};

// Half of all connections start just short of the 24-bit wrap.
std::uint32_t pick_first_psn(Random& random) {
  return mlx5::kMask24 - random.below(random.below(2) == 0 ? 64 : mlx5::kMask24);
}

transport::Gid gid_of(HostId host) {
  return {static_cast<std::byte>(host >> 8), static_cast<std::byte>(host)};
}

}  // namespace

Endpoint::Endpoint(Network& network, Host& host, const Address& local, const Address& peer)
    : network_(network), host_(host), info_{host.add_endpoint(*this), &host, local, peer} {
  route_.send_psn = pick_first_psn(network.environment.random());
}

Endpoint::~Endpoint() {
  disconnect();
  if (driver_) host_.await_commands("destroy QP");
  host_.remove_endpoint(info_.id, driver_ ? &*driver_ : nullptr);
}

template <typename Action>
void Endpoint::unless_changed_by(Picoseconds time, Action action) {
  network_.scheduler.at(time, [&host = host_, id = info_.id, state = state_, action] {
    Endpoint* endpoint = host.find_endpoint(id);
    if (endpoint != nullptr && endpoint->state_ == state) action(*endpoint);
  });
}

void Endpoint::set_fabric(const FabricOptions& fabric) {
  static_assert(transport::Retries{}.rnr_retry_count == 7, "the model knows only 'for ever'");
  const auto retries = transport::Retries::of(fabric);
  route_.retry = {retries.timeout_exponent, retries.retry_count, retries.rnr_timer_code};
}

void Endpoint::resolve(std::optional<HostId> route) {
  is_connector_ = true;
  unless_changed_by(network_.after_step(), [route](Endpoint& self) {
    if (!route) return self.fail(transport::kNoRoute);
    self.route_.peer = *route;
    self.state_ = State::kResolved;
    self.host_.raise({EventKind::kRouteResolved, self.info_.id});
  });
}

Result<QueueSizes> Endpoint::create(QueueSizes wanted, transport::CompletionQueue& completions,
                                    transport::Service service) {
  host_.await_commands("create QP", 2);  // And bring it to INIT.
  if (host_.has_failed()) return transport::kDeviceFailed;
  if (driver_ || state_ == State::kIdle) return kOutOfOrder;
  CompletionRing* const ring = host_.find_ring(completions);
  if (ring == nullptr) return kForeignQueue;
  if (service != transport::Service::kReliable && host_.device().is_iwarp)
    return transport::kUnsupported;

  service_ = service;
  fetch_depth_ = service == transport::Service::kReliable
                     ? std::min(wanted.fetch_depth, host_.limits().max_fetch_depth)
                     : 0;
  wanted.fetch_depth = fetch_depth_;
  wanted.send_depth = std::clamp(wanted.send_depth, 1U, host_.limits().max_queue_depth);
  wanted.receive_depth = std::clamp(wanted.receive_depth, 1U, host_.limits().max_queue_depth);
  std::optional<QueueSizes> granted;
  while (!(granted = Driver::grant(wanted, service, host_.device()))) {
    // A datagram's WQE takes two blocks even with no inline data.
    if (wanted.inline_bytes == 0) wanted.send_depth /= 2;
    wanted.inline_bytes /= 2;
  }

  driver_.emplace(network_.environment, network_.scheduler, host_.id(), host_.adapter(), *ring,
                  *granted, service, static_cast<std::uint32_t>(info_.id),
                  host_.device().flushes_exactly);
  info_.number = host_.add_queues(*driver_, info_.id, service);
  driver_->set_number(info_.number);
  network_.environment.log(host_.id(), "endpoint {} gets qp {}", info_.id, driver_->qpn());
  return *granted;
}

// The model's bus keeps all writes in order, as a device may.
Result<std::unique_ptr<transport::Region>> Endpoint::allocate(std::size_t bytes,
                                                              transport::Access access,
                                                              transport::Ordering /*ordering*/) {
  return host_.allocate(info_.id, bytes, access);
}

Result<std::unique_ptr<transport::Region>> Endpoint::expose(std::span<std::byte> memory) {
  return host_.expose(info_.id, memory);
}

Status Endpoint::connect(std::span<const std::byte> private_data) {
  return offer(State::kResolved, State::kConnecting, Kind::kRequest, private_data);
}

Status Endpoint::accept(std::span<const std::byte> private_data) {
  host_.await_commands("start QP", kCommandsToStart);
  const Status status = offer(State::kRequested, State::kAccepting, Kind::kReply, private_data);
  if (status && state_ == State::kAccepting) start_queue_pair();
  return status;
}

void Endpoint::refuse(std::span<const std::byte> private_data) {
  if (state_ != State::kRequested || host_.has_failed()) return;
  Message message{Kind::kReject};
  std::ranges::copy(private_data.first(std::min(private_data.size(), message.private_data.size())),
                    message.private_data.begin());
  send(message);
  state_ = State::kClosed;
}

Status Endpoint::offer(State from, State to, Kind kind, std::span<const std::byte> private_data) {
  if (network_.scheduler.current().is_killed) return {};
  if (host_.has_failed()) return transport::kDeviceFailed;
  if (private_data.size() > transport::kMaxPrivateDataBytes) return kTooMuchPrivateData;
  if (!driver_ || state_ != from) return kOutOfOrder;

  Message message{.kind = kind,
                  .source = info_.local,
                  .destination = info_.peer,
                  .qpn = driver_->qpn(),
                  .number = info_.number,
                  .first_psn = route_.send_psn,
                  .fetch_depth = fetch_depth_};
  std::ranges::copy(private_data, message.private_data.begin());
  send(message);
  state_ = to;
  unless_changed_by(network_.environment.now() + Network::kSetUpTimeout,
                    [](Endpoint& self) { self.fail(transport::kNoAnswer); });
  return {};
}

void Endpoint::disconnect() {
  if (driver_ && !host_.adapter().has_failed(driver_->qpn())) host_.await_commands("stop QP");
  disconnect_at_once();
}

void Endpoint::disconnect_at_once() {
  if (driver_) host_.adapter().fail_queue_pair(driver_->qpn());
  if (state_ == State::kDisconnecting) return;

  const State state = std::exchange(state_, State::kClosed);
  if (host_.has_failed()) return;
  if (state == State::kRequested) send({Kind::kReject});
  if (state == State::kAccepting || state == State::kEstablished || state == State::kDraining) {
    send({Kind::kDisconnect});
    state_ = State::kDisconnecting;
  }
}

void Endpoint::fail_queue_pair() {
  if (state_ == State::kEstablished) host_.adapter().fail_queue_pair(driver_->qpn());
}

void Endpoint::confirm_established() {
  if (state_ != State::kAccepting) return;
  state_ = State::kEstablished;
  host_.raise({EventKind::kEstablished, info_.id});
}

bool Endpoint::start_orderly_close() {
  if (!host_.device().is_iwarp || state_ != State::kEstablished) return false;
  state_ = State::kDraining;
  close_once_drained(kMicrosecond);
  return true;
}

// The model has no TCP stream for a FIN to queue in, so it looks again, ever more rarely.
void Endpoint::close_once_drained(Picoseconds wait) {
  if (host_.adapter().is_drained(driver_->qpn())) {
    send({Kind::kDisconnect});
    state_ = State::kDisconnecting;
    return;
  }
  unless_changed_by(network_.environment.now() + wait, [wait](Endpoint& self) {
    self.close_once_drained(std::min(2 * wait, 10 * kMillisecond));
  });
}

void Endpoint::receive(const Message& message) {
  switch (message.kind) {
    case Kind::kRequest:
      learn_peer(message);
      state_ = State::kRequested;
      return;

    case Kind::kReply:
      learn_peer(message);
      if (state_ != State::kConnecting) return send({Kind::kReject});
      start_queue_pair();
      send({Kind::kReady}, kCommandsToStart * network_.environment.profile().firmware.command);
      state_ = State::kEstablished;
      return host_.raise({EventKind::kEstablished, info_.id, nullptr, message.private_data});

    case Kind::kReady:
      return confirm_established();

    case Kind::kReject:
      if (state_ == State::kConnecting || state_ == State::kAccepting) {
        fail(transport::kRefused, message);
      }
      return;

    case Kind::kDisconnect:
    case Kind::kDisconnected:
      if (state_ == State::kConnecting) return fail(transport::kRefused);
      if (std::exchange(state_, State::kClosed) == State::kClosed) return;
      if (message.kind == Kind::kDisconnect) send({Kind::kDisconnected});
      // On InfiniBand and RoCE the queue pair goes on until this end disconnects too.
      if (host_.device().is_iwarp) disconnect_at_once();
      return host_.raise({EventKind::kDisconnected, info_.id});
  }
}

void Endpoint::learn_peer(const Message& message) {
  peer_id_ = message.from;
  route_.peer = message.from_host;
  address_handle_.lid = lid_of(message.from_host);
  route_.peer_qpn = message.qpn;
  peer_number_ = message.number;
  route_.receive_psn = message.first_psn;
  route_.fetches_in_flight = message.fetch_depth;
}

void Endpoint::start_queue_pair() {
  route_.fetches_in_flight = std::max(1U, std::min(route_.fetches_in_flight, fetch_depth_));
  host_.adapter().connect_queue_pair(driver_->qpn(), route_);
}

void Endpoint::send(Message message, Picoseconds delay) {
  message.from_host = host_.id();
  message.from = info_.id;
  message.to_host = route_.peer;
  message.to = peer_id_;
  last_arrival_ = std::max(last_arrival_, network_.after_step() + delay);
  network_.send(last_arrival_, message);
}

void Endpoint::fail(const Error& error, const Message& cause) {
  disconnect_at_once();
  state_ = State::kClosed;
  host_.raise({EventKind::kFailed, info_.id, nullptr, cause.private_data, error});
}

template <typename Batch>
Status Endpoint::post_if(bool is_supported, const Batch& batch) {
  if (host_.has_failed()) return transport::kDeviceFailed;
  if (!driver_) return kOutOfOrder;
  if (!is_supported) return transport::kUnsupported;
  if (!host_.device().flushes_exactly && host_.adapter().has_failed(driver_->qpn())) {
    return network_.environment.random().below(2) == 0 ? Status{} : kOutOfOrder;
  }
  return driver_->post(batch);
}

Status Endpoint::post(const transport::Batch& batch) {
  return post_if(service_ != transport::Service::kDatagram, batch);
}

Status Endpoint::post(const transport::ReliableBatch& batch) {
  bool has_atomic = false;
  batch.for_each([&]<typename Verb>(const Verb& /*verb*/, const transport::Payload& /*payload*/) {
    has_atomic |= transport::kIsAtomic<Verb>;
  });
  return post_if(fetch_depth_ != 0 && (!has_atomic || host_.limits().has_atomics), batch);
}

Status Endpoint::post(const transport::Datagrams& batch) {
  return post_if(service_ == transport::Service::kDatagram, batch);
}

Result<transport::Destination> Endpoint::peer_destination() const {
  if (service_ != transport::Service::kDatagram || route_.peer_qpn == 0)
    return transport::kUnsupported;
  return transport::Destination{&address_handle_, route_.peer_qpn, Driver::kQueueKey,
                                network_.environment.profile().link.mtu_bytes};
}

transport::Gid Endpoint::local_gid() const { return gid_of(host_.id()); }

transport::Gid Endpoint::peer_gid() const { return gid_of(route_.peer); }

Status Endpoint::post_receives(std::span<const transport::Receive> receives) {
  if (host_.has_failed()) return transport::kDeviceFailed;
  return driver_ ? driver_->post_receives(receives) : kOutOfOrder;
}

}  // namespace weir::sim
