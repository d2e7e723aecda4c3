#include "backends/verbs/connection_manager.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <utility>

#include "backends/verbs/failures.h"
#include "core/transport/assert.h"
#include "core/transport/errors.h"
#include "core/transport/loopback.h"

namespace weir::verbs {
namespace {

// The kernel drops a request in silence if so many are unread, and the client repeats it only after
// seconds. This asks for the most that net.rdma_ucm.max_backlog allows.
constexpr int kBacklog = INT_MAX;

// For each of the two look-ups: the peer's link address, then the path to it.
constexpr int kResolveTimeoutMs = 5000;

constexpr Error kPrivilegedPort{std::errc::permission_denied,
                                "ports below 1024 need CAP_NET_BIND_SERVICE; choose a higher port"};
constexpr Error kNoIdentifier{std::errc::no_buffer_space,
                              "the RDMA connection manager is out of memory; close some sockets"};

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

// For a loopback address or a wildcard the kernel takes the first active port, although that does
// not have the address. On InfiniBand a whole set-up would run before the refusal.
bool is_unreachable(const Address& peer) {
  return peer.is_wildcard() || transport::is_loopback(peer);
}

Address convert(const sockaddr* any) {
  const Result<Address> address = Address::from_sockaddr(any, sizeof(sockaddr_storage));
  return address ? *address : Address{};
}

Notice copy_of(const rdma_cm_event& event) {
  const rdma_conn_param& given = event.param.conn;
  Notice notice{event.event, event.status, event.id, given.initiator_depth};
  if (given.private_data != nullptr) {
    std::memcpy(notice.private_data.data(), given.private_data,
                std::min<std::size_t>(given.private_data_len, notice.private_data.size()));
  }
  return notice;
}

}  // namespace

Result<rdma_cm_id*> ConnectionManager::listen(Endpoint& owner, const Address& local, bool only_ipv6,
                                              const FabricOptions& fabric) {
  const Lock lock(mutex_);
  Result<Handle<rdma_cm_id>> cm_id = make_id();
  if (!cm_id) return cm_id.error();
  if (local.is_ipv6() && local.is_wildcard()) {
    int value = only_ipv6 ? 1 : 0;  // Whatever net.ipv6.bindv6only says.
    rdma_set_option(cm_id->get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &value, sizeof value);
  }
  if (const Status status = set_traffic_class(**cm_id, fabric); !status) return status.error();
  if (const Status status = bind(**cm_id, local); !status) return status.error();
  place_shared_context(**cm_id);
  if (rdma_listen(cm_id->get(), kBacklog) != 0) return bind_failure(errno);
  return give(owner, std::move(*cm_id));
}

Result<rdma_cm_id*> ConnectionManager::resolve_address(Endpoint& owner, const Address& peer,
                                                       const Address& local,
                                                       const FabricOptions& fabric) {
  const Lock lock(mutex_);
  Result<Handle<rdma_cm_id>> cm_id = make_id();
  if (!cm_id) return cm_id.error();
  if (const Status status = set_traffic_class(**cm_id, fabric); !status) return status.error();
  // A wildcard needs no check of its device, so the look-up can bind it, for three calls less.
  if (!local.is_wildcard()) {
    if (const Status status = bind(**cm_id, local); !status) return status.error();
  }
  if (is_unreachable(peer)) return transport::kNoRoute;
  sockaddr* const source = local.is_wildcard() && local != Address{} ? raw(local) : nullptr;
  // The kernel picks the device and the GID from the IP route, anew for each connection.
  if (rdma_resolve_addr(cm_id->get(), source, raw(peer), kResolveTimeoutMs) != 0) {
    if (source != nullptr && may_be_taken(local, errno)) return transport::kAddressInUse;
    return bind_failure(errno, transport::kNoRoute);
  }
  return give(owner, std::move(*cm_id));
}

void ConnectionManager::adopt(Endpoint& owner, rdma_cm_id* requested) {
  const Lock lock(mutex_);
  give(owner, Handle<rdma_cm_id>(requested));
}

Status ConnectionManager::resolve_route(rdma_cm_id& cm_id) {
  const Lock lock(route_mutex_);
  if (rdma_resolve_route(&cm_id, kResolveTimeoutMs) == 0) return {};
  return failure(errno, transport::kNoRoute);
}

ConnectionManager::Lock ConnectionManager::lock_between_events(const Endpoint& owner) {
  Lock lock(mutex_);
  handled_.wait(lock, [&] { return handling_ != &owner; });
  return lock;
}

void ConnectionManager::destroy(const Lock& lock, rdma_cm_id* cm_id) {
  WEIR_ASSERT(lock.mutex() == &mutex_);
  owners_.erase(cm_id);
  if (cm_id != nullptr) rdma_destroy_id(cm_id);
}

void ConnectionManager::park(const Lock& lock, rdma_cm_id* cm_id,
                             std::shared_ptr<void> belongings) {
  WEIR_ASSERT(lock.mutex() == &mutex_ && owners_.contains(cm_id));
  owners_.erase(cm_id);
  parked_.emplace(cm_id, Parked{std::move(belongings), Handle<rdma_cm_id>(cm_id)});
}

std::optional<int> ConnectionManager::descriptor() {
  const Lock lock(mutex_);
  return channel_ && channel_status_ ? std::optional(channel_->fd) : std::nullopt;
}

void ConnectionManager::read(std::vector<transport::Event>& events) {
  Lock lock(mutex_);
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel_.get(), &event) != 0) {
    if (errno == EACCES) give_up_on_channel(failure(errno, transport::kDeviceFailed), events);
    return;
  }
  const Notice notice = copy_of(*event);
  const bool is_request = notice.type == RDMA_CM_EVENT_CONNECT_REQUEST;
  rdma_cm_id* const addressee = is_request ? event->listen_id : event->id;
  rdma_ack_cm_event(event);
  if (is_request || notice.type == RDMA_CM_EVENT_ADDR_RESOLVED) place_shared_context(*notice.cm_id);

  if (const auto owner = owners_.find(addressee); owner != owners_.end()) {
    Endpoint& endpoint = *owner->second;
    handling_ = &endpoint;
    lock.unlock();
    endpoint.handle(notice, events);
    lock.lock();
    handling_ = nullptr;
    handled_.notify_all();
  } else if (const auto parked = parked_.extract(addressee)) {
    parked.mapped().cm_id.reset();
    lock.unlock();  // The belongings go without it.
  } else {
    // The kernel did not let a thread with other credentials destroy it. This one may.
    if (is_request) rdma_destroy_id(notice.cm_id);
    rdma_destroy_id(addressee);
  }
}

void ConnectionManager::before_fork() {
  route_mutex_.lock();
  mutex_.lock();
}

void ConnectionManager::after_fork_in_parent() {
  mutex_.unlock();
  route_mutex_.unlock();
}

void ConnectionManager::after_fork_in_child() {
  if (channel_) close(channel_->fd);
}

Status ConnectionManager::open() {
  if (channel_) return channel_status_;
  // Before Linux 5.12, the providers' own queues need this to survive a fork.
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();

  channel_.reset(rdma_create_event_channel());
  if (!channel_) return failure(errno, transport::kNoDevice);
  set_nonblocking(channel_->fd);
  placement_.move(channel_->fd);
  return {};
}

Result<Handle<rdma_cm_id>> ConnectionManager::make_id() {
  if (const Status status = open(); !status) return status.error();
  rdma_cm_id* cm_id = nullptr;
  if (rdma_create_id(channel_.get(), &cm_id, nullptr, RDMA_PS_TCP) != 0) {
    return failure(errno, kNoIdentifier);
  }
  return Handle<rdma_cm_id>(cm_id);
}

rdma_cm_id* ConnectionManager::give(Endpoint& owner, Handle<rdma_cm_id> cm_id) {
  owners_[cm_id.get()] = &owner;
  return cm_id.release();
}

void ConnectionManager::place_shared_context(const rdma_cm_id& cm_id) const {
  if (cm_id.verbs == nullptr) return;
  placement_.move(cm_id.verbs->cmd_fd, true);
  placement_.move(cm_id.verbs->async_fd, true);
}

// After a change of user, the event that cannot be read keeps the descriptor ready for ever.
void ConnectionManager::give_up_on_channel(Error error, std::vector<transport::Event>& events) {
  channel_status_ = error;
  for (const auto& entry : owners_) entry.second->lose_events(error, events);
}

Status set_traffic_class(rdma_cm_id& cm_id, const FabricOptions& fabric) {
  if (!fabric.traffic_class) return {};
  std::uint8_t value = *fabric.traffic_class;  // The kernel refuses any other size.
  if (rdma_set_option(&cm_id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &value, sizeof value) != 0) {
    return failure(errno, kSetUpFailed);
  }
  return {};
}

Address source_of(rdma_cm_id& cm_id) { return convert(rdma_get_local_addr(&cm_id)); }

Address destination_of(rdma_cm_id& cm_id) { return convert(rdma_get_peer_addr(&cm_id)); }

}  // namespace weir::verbs
