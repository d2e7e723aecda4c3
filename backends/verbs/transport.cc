#include "backends/verbs/transport.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "backends/linux/clock.h"
#include "backends/verbs/failures.h"
#include "core/transport/errors.h"

namespace weir::verbs {
namespace {

using transport::Event;
using transport::EventKind;
using transport::Time;

// For each of the two look-ups: the peer's link address, then the path to it.
constexpr int kResolveTimeoutMs = 5000;

constexpr Error kPrivilegedPort{std::errc::permission_denied,
                                "ports below 1024 need CAP_NET_BIND_SERVICE; choose a higher port"};
constexpr Error kNoIdentifier{std::errc::no_buffer_space,
                              "the RDMA connection manager is out of memory; close some sockets"};

class Acceptor final : public transport::Acceptor {
 public:
  Acceptor(Endpoints& all, transport::EndpointId id, Handle<rdma_cm_id> cm_id)
      : endpoint_(all, id, std::move(cm_id), nullptr), local_(endpoint_.local_address()) {}

  transport::EndpointId id() const override { return endpoint_.id(); }
  Address local_address() const override { return local_; }

 private:
  Endpoint endpoint_;
  Address local_;
};

// librdmacm only reads the addresses that it is given.
sockaddr* raw(const Address& address) { return const_cast<sockaddr*>(address.as_sockaddr()); }

Error bind_failure(int number, Error otherwise = transport::kNotAnRdmaAddress) {
  if (number == EADDRINUSE) return transport::kAddressInUse;
  if (number == EACCES) return kPrivilegedPort;
  return failure(number, otherwise);
}

// The kernel gives one answer for a foreign address, and for a port that is taken if either party
// has the wildcard.
bool may_be_taken(const Address& local, int number) {
  return number == EADDRNOTAVAIL && local.port() != 0;
}

Status bind(rdma_cm_id& cm_id, const Address& local) {
  const int number = rdma_bind_addr(&cm_id, raw(local)) == 0 ? 0 : errno;
  // If any other port will do, the address was not at fault.
  if (may_be_taken(local, number) && rdma_bind_addr(&cm_id, raw(local.with_port(0))) == 0) {
    return transport::kAddressInUse;
  }
  if (number != 0) return bind_failure(number);
  // The kernel takes a loopback address for the wildcard. That would open to the whole fabric a
  // port that was meant for this host alone.
  if (cm_id.verbs == nullptr && !local.is_wildcard()) return transport::kNotAnRdmaAddress;
  return {};
}

}  // namespace

// A copy of an event of the connection manager, whose original has been acknowledged.
struct Transport::Notice {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* cm_id;
  rdma_cm_id* listener;
  std::uint8_t fetches_served;  // By the peer, in its request or reply.
  decltype(Event::private_data) private_data{};
};

Transport::~Transport() {
  events_.clear();  // Requests that nobody took, which need the channel and the mutex.
  if (wake_descriptor_ >= 0) close(wake_descriptor_);
}

Result<std::unique_ptr<transport::Acceptor>> Transport::listen(const Address& local, int backlog,
                                                               bool only_ipv6) {
  const std::scoped_lock lock(endpoints_.mutex);
  Result<Handle<rdma_cm_id>> cm_id = make_id();
  if (!cm_id) return cm_id.error();
  if (local.is_ipv6() && local.is_wildcard()) {
    int value = only_ipv6 ? 1 : 0;  // Whatever net.ipv6.bindv6only says.
    rdma_set_option(cm_id->get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &value, sizeof value);
  }
  if (const Status status = bind(**cm_id, local); !status) return status.error();
  place_shared_context(**cm_id);
  if (rdma_listen(cm_id->get(), backlog) != 0) return bind_failure(errno);
  return {std::make_unique<Acceptor>(endpoints_, ++last_id_, std::move(*cm_id))};
}

Result<std::unique_ptr<transport::QueuePair>> Transport::resolve(const Address& peer,
                                                                 const Address& local) {
  const std::scoped_lock lock(endpoints_.mutex);
  Result<Handle<rdma_cm_id>> cm_id = make_id();
  if (!cm_id) return cm_id.error();
  // A wildcard needs no check of its device, so the look-up can bind it, for three calls less.
  if (!local.is_wildcard()) {
    if (const Status status = bind(**cm_id, local); !status) return status.error();
  }
  sockaddr* const source = local.is_wildcard() && local != Address{} ? raw(local) : nullptr;
  // The kernel picks the device and the GID from the IP route, anew for each connection.
  if (rdma_resolve_addr(cm_id->get(), source, raw(peer), kResolveTimeoutMs) != 0) {
    if (source != nullptr && may_be_taken(local, errno)) return transport::kAddressInUse;
    return bind_failure(errno, transport::kNoRoute);
  }
  return {std::make_unique<QueuePair>(endpoints_, ++last_id_, std::move(*cm_id),
                                      QueuePair::Role::kConnector, path_)};
}

std::optional<Event> Transport::wait(Time deadline) {
  // Even if the deadline has passed, look once.
  for (bool looked = false; events_.empty(); looked = true) {
    if (interrupted_.exchange(false) || (looked && os::monotonic_now() >= deadline)) {
      return std::nullopt;
    }
    if (wait_until_open(deadline)) collect_events(deadline);
    std::ranges::reverse(events_);
  }
  Event event = std::move(events_.back());
  events_.pop_back();
  return event;
}

void Transport::interrupt() {
  if (interrupted_.exchange(true)) return;
  if (wake_descriptor_ >= 0) {
    eventfd_write(wake_descriptor_, 1);
  } else {
    const std::scoped_lock lock(endpoints_.mutex);
    if (wake_descriptor_ >= 0) eventfd_write(wake_descriptor_, 1);
    opened_or_interrupted_.notify_all();
  }
}

void Transport::after_fork_in_child() {
  if (!channel_) return;
  close(channel_->fd);
  close(wake_descriptor_);
  for (const auto& device : devices_) device->close_descriptors();
}

Status Transport::open() {
  if (channel_) return channel_status_;
  // Before Linux 5.12, the providers' own queues need this to survive a fork.
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();

  Handle<rdma_event_channel> channel(rdma_create_event_channel());
  if (!channel) return failure(errno, transport::kNoDevice);
  set_nonblocking(channel->fd);
  int wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (wake_descriptor < 0) return failure(errno, kNoIdentifier);
  place(channel->fd);
  place(wake_descriptor);

  channel_ = std::move(channel);
  wake_descriptor_ = wake_descriptor;
  opened_or_interrupted_.notify_all();
  return {};
}

Result<Handle<rdma_cm_id>> Transport::make_id() {
  if (const Status status = open(); !status) return status.error();
  rdma_cm_id* cm_id = nullptr;
  if (rdma_create_id(channel_.get(), &cm_id, nullptr, RDMA_PS_TCP) != 0) {
    return failure(errno, kNoIdentifier);
  }
  return Handle<rdma_cm_id>(cm_id);
}

Result<std::shared_ptr<Device>> Transport::device_of(const rdma_cm_id& cm_id) {
  if (cm_id.verbs == nullptr) return transport::kNoRoute;
  for (const auto& device : devices_) {
    if (device->context().device == cm_id.verbs->device) return device;
  }
  place_shared_context(cm_id);
  Result<std::shared_ptr<Device>> device = Device::open(*cm_id.verbs->device);
  if (!device) return device;
  place((*device)->context().cmd_fd);
  place((*device)->context().async_fd);
  place((*device)->completion_channel().fd);
  return devices_.emplace_back(*device);
}

// rdma-core reads these public fields anew for each call.
void Transport::place(int& descriptor, bool is_librdmacms) const {
  if (place_ == nullptr || descriptor < 0) return;
  if (const int moved = place_(descriptor, is_librdmacms); moved != descriptor) descriptor = moved;
}

void Transport::place_shared_context(const rdma_cm_id& cm_id) const {
  if (cm_id.verbs == nullptr) return;
  place(cm_id.verbs->cmd_fd, true);
  place(cm_id.verbs->async_fd, true);
}

bool Transport::wait_until_open(Time deadline) {
  if (wake_descriptor_ >= 0) return true;
  std::unique_lock lock(endpoints_.mutex);
  opened_or_interrupted_.wait_until(lock, std::chrono::steady_clock::time_point(deadline),
                                    [&] { return channel_ || interrupted_; });
  return false;
}

// Takes one event from each descriptor that has any, so that a busy one starves no other.
void Transport::collect_events(Time deadline) {
  watched_.clear();
  const auto watch = [&](int descriptor) { watched_.push_back({descriptor, POLLIN, 0}); };
  for (const auto& device : devices_) {
    watch(device->completion_channel().fd);
    watch(device->context().async_fd);
  }
  watch(channel_status_ ? channel_->fd : -1);
  watch(wake_descriptor_);

  const timespec timeout = os::to_timespec(deadline - std::min(deadline, os::monotonic_now()));
  const timespec* const limit = deadline == transport::kNever ? nullptr : &timeout;
  if (ppoll(watched_.data(), watched_.size(), limit, nullptr) <= 0) return;

  auto next = watched_.begin();
  const auto next_is_ready = [&] { return (next++)->revents != 0; };
  const auto keep = [&](std::optional<Event> event) {
    if (event) events_.push_back(std::move(*event));
  };
  bool any_failed = false;
  for (const auto& device : devices_) {
    if (next_is_ready()) keep(device->take_completion_event());
    if (next_is_ready()) keep(device->take_async_event());
    any_failed |= device->has_failed();
  }
  if (any_failed) drop_failed_devices();
  if (next_is_ready()) take_connection_event();
  if (eventfd_t count = 0; next_is_ready()) eventfd_read(wake_descriptor_, &count);
}

// A dead device's descriptors are always ready, so it must leave the set. Its last queue pair
// closes it, and the next connection opens the adapter afresh.
void Transport::drop_failed_devices() {
  const std::scoped_lock lock(endpoints_.mutex);
  for (const auto& device : devices_) {
    if (!device->has_failed()) continue;
    for (const transport::EndpointId user : device->users()) {
      events_.push_back(failed(user, transport::kDeviceFailed));
    }
  }
  std::erase_if(devices_, [](const auto& device) { return device->has_failed(); });
}

void Transport::take_connection_event() {
  const std::scoped_lock lock(endpoints_.mutex);
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel_.get(), &event) != 0) {
    if (errno == EACCES) give_up_on_channel(failure(errno, transport::kDeviceFailed));
    return;
  }
  Notice notice{event->event, event->status, event->id, event->listen_id,
                event->param.conn.initiator_depth};
  if (const rdma_conn_param& given = event->param.conn; given.private_data != nullptr) {
    std::memcpy(notice.private_data.data(), given.private_data,
                std::min<std::size_t>(given.private_data_len, notice.private_data.size()));
  }
  rdma_ack_cm_event(event);

  const bool is_request = notice.type == RDMA_CM_EVENT_CONNECT_REQUEST;
  const Endpoint* const endpoint = Endpoint::of(is_request ? *notice.listener : *notice.cm_id);
  if (endpoint == nullptr) {  // This thread may do what the one that closed it could not.
    rdma_destroy_id(notice.cm_id);
    if (is_request) rdma_destroy_id(notice.listener);
    return;
  }
  if (is_request) return handle_request(notice, endpoint->id());
  if (endpoint->owner() != nullptr) return handle(notice, *endpoint->owner());
  if (notice.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    events_.push_back(failed(endpoint->id(), transport::kDeviceFailed));
  }
}

// After a change of user, the event that cannot be read keeps the descriptor ready for ever.
// Established connections have no need of the channel until they end, so they are left to work.
void Transport::give_up_on_channel(Error error) {
  channel_status_ = error;
  for (const transport::EndpointId id : endpoints_.awaiting_events) {
    events_.push_back(failed(id, error));
  }
}

void Transport::handle_request(const Notice& notice, transport::EndpointId acceptor) {
  Handle<rdma_cm_id> cm_id(notice.cm_id);
  Result<std::shared_ptr<Device>> device = device_of(*cm_id);
  if (!device) {
    rdma_reject(cm_id.get(), nullptr, 0);
    return;
  }
  auto pair = std::make_unique<QueuePair>(endpoints_, ++last_id_, std::move(cm_id),
                                          QueuePair::Role::kAcceptor, path_);
  pair->on_route_known(std::move(*device));
  pair->on_offer(notice.fetches_served);
  events_.push_back({.kind = EventKind::kConnectRequest,
                     .endpoint = acceptor,
                     .queue_pair = std::move(pair),
                     .private_data = notice.private_data});
}

void Transport::handle(const Notice& notice, QueuePair& pair) {
  const auto report = [&](EventKind kind, Status status = {}) {
    events_.push_back({.kind = status ? kind : EventKind::kFailed,
                       .endpoint = pair.id(),
                       .private_data = notice.private_data,
                       .error = status});
  };
  switch (notice.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      if (rdma_resolve_route(notice.cm_id, kResolveTimeoutMs) == 0) return;
      return report(EventKind::kFailed, failure(errno, transport::kNoRoute));
    case RDMA_CM_EVENT_ROUTE_RESOLVED: {
      Result<std::shared_ptr<Device>> device = device_of(*notice.cm_id);
      if (!device) return report(EventKind::kFailed, device.error());
      pair.on_route_known(std::move(*device));
      return report(EventKind::kRouteResolved);
    }
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      pair.on_offer(notice.fetches_served);
      return report(EventKind::kEstablished, pair.on_reply());
    case RDMA_CM_EVENT_ESTABLISHED:  // At an acceptor, and on iWARP at a connector too.
      pair.on_established();
      return report(EventKind::kEstablished);
    case RDMA_CM_EVENT_DISCONNECTED:
      return report(EventKind::kDisconnected);
    case RDMA_CM_EVENT_ADDR_CHANGE:  // A bond failed over, which the connection may survive.
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      return;
    default:
      return report(EventKind::kFailed, failure(notice.type, notice.status));
  }
}

}  // namespace weir::verbs
