// The connection manager. Each step has its effect at once, under one lock.
#include "props/stand_in/manager.h"

#include <arpa/inet.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "core/transport/assert.h"
#include "props/stand_in/device.h"
#include "props/stand_in/device_address.h"
#include "props/stand_in/queue_pair.h"
#include "props/stand_in/quirks.h"

namespace weir::stand_in {
namespace {

constexpr int kNoListener = 8;  // The status of a reject.
constexpr int kStaleConnection = 10;
constexpr int kRejectedByPeer = 28;
constexpr int kMaxBacklog = 1024;
constexpr std::uint16_t kFirstFreePort = 32768;

// InfiniBand's room for private data.
constexpr std::uint8_t kRequestBytes = 56;
constexpr std::uint8_t kReplyBytes = 196;
constexpr std::uint8_t kRefusalBytes = 148;

struct Id : rdma_cm_id {
  enum class State : std::uint8_t { kIdle, kListening, kSettingUp, kEstablished, kEnded };

  State state = State::kIdle;
  bool is_synchronous = false;
  bool keeps_to_its_family = false;
  Id* peer = nullptr;
  std::uint32_t peer_queue_pair = 0;
  unsigned events_to_acknowledge = 0;
  int backlog = 0;
  std::uint8_t traffic_class = 0;
  ibv_ece own_options{};
  ibv_ece peer_options{};
  bool awaits_ready_to_use = false;
  std::shared_ptr<QueuePair>
      iwarp_pair;  // The kernel holds it from rdma_connect or rdma_accept on.

  [[nodiscard]] bool is_in_iwarp_handshake() const {
    return iwarp_pair && iwarp_pair->is_in_iwarp_handshake;
  }
};

struct Event : rdma_cm_event {
  std::array<std::byte, kReplyBytes> private_data{};

  // Which id may not be destroyed until this is acknowledged.
  [[nodiscard]] Id& owner() const { return static_cast<Id&>(listen_id ? *listen_id : *id); }
};

struct Channel : rdma_event_channel {
  std::deque<std::unique_ptr<Event>> events;
};

struct Manager {
  std::mutex mutex;
  std::condition_variable acknowledged;
  std::multimap<std::uint16_t, Id*> ports;
  std::uint16_t last_port = kFirstFreePort;

  // All addresses share the ports, unless an id keeps to its own family.
  [[nodiscard]] Id* holder_of(std::uint16_t port, sa_family_t family, bool only_that_family) const {
    for (auto [each, end] = ports.equal_range(port); each != end; ++each) {
      Id& holder = *each->second;
      const bool is_apart = only_that_family || holder.keeps_to_its_family;
      if (!is_apart || holder.route.addr.src_addr.sa_family == family) return &holder;
    }
    return nullptr;
  }
};

Manager& manager() {
  static auto* const only = new Manager;  // Ids are destroyed during exit.
  return *only;
}

// The port has the same place in both families.
in_port_t& port_of(sockaddr_storage& address) {
  return reinterpret_cast<sockaddr_in&>(address).sin_port;
}

void store(sockaddr_storage& to, const sockaddr* address) {
  std::memmove(&to, address,
               address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
}

enum class Host : std::uint8_t { kAny, kLoopback, kThis, kOther };

Host host_of(const sockaddr* address) {
  in_addr_t ipv4 = 0;
  if (address->sa_family == AF_INET) {
    ipv4 = reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr;
  } else {
    const in6_addr& ipv6 = reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
    in6_addr own{};
    inet_pton(AF_INET6, kIpv6, &own);
    if (IN6_ARE_ADDR_EQUAL(&ipv6, &own)) return Host::kThis;
    if (IN6_IS_ADDR_LOOPBACK(&ipv6)) return Host::kLoopback;
    if (!IN6_IS_ADDR_UNSPECIFIED(&ipv6) && !IN6_IS_ADDR_V4MAPPED(&ipv6)) return Host::kOther;
    ipv4 = ipv6.s6_addr32[3];
  }
  if (ipv4 == INADDR_ANY) return Host::kAny;
  if (ntohl(ipv4) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) return Host::kLoopback;
  return (ntohl(ipv4 ^ inet_addr(kIpv4)) & IN_CLASSC_NET) == 0 ? Host::kThis : Host::kOther;
}

void attach_to_device(Id& id) {
  id.verbs = shared_domain().context;
  id.pd = &shared_domain();
  id.port_num = 1;
}

void deliver(rdma_event_channel& channel, std::unique_ptr<Event> event) {
  static_cast<Channel&>(channel).events.push_back(std::move(event));
  eventfd_write(channel.fd, 1);
}

std::unique_ptr<Event> make_event(Id& id, rdma_cm_event_type type, int status,
                                  const rdma_conn_param* given) {
  auto event = std::make_unique<Event>();
  event->id = &id;
  event->event = type;
  event->status = status;
  if (given != nullptr) {
    event->param.conn = *given;
    event->param.conn.private_data = event->private_data.data();
    std::copy_n(static_cast<const std::byte*>(given->private_data), given->private_data_len,
                event->private_data.begin());
  }
  return event;
}

void tell(Id& id, rdma_cm_event_type type, int status = 0, const rdma_conn_param* given = nullptr) {
  if (id.iwarp_pair) id.iwarp_pair->is_in_iwarp_handshake = false;
  deliver(*id.channel, make_event(id, type, status, given));
}

int bind_port(Id& id, const sockaddr* address, in_port_t wanted) {
  Manager& all = manager();
  std::uint16_t port = ntohs(wanted);
  for (int tried = 0; wanted == 0 && tried < kFirstFreePort; ++tried) {
    port = all.last_port = static_cast<std::uint16_t>((all.last_port + 1) | kFirstFreePort);
    if (!all.ports.contains(port)) break;
  }
  if (const Id* holder = all.holder_of(port, address->sa_family, id.keeps_to_its_family)) {
    const bool has_wildcard =
        host_of(address) == Host::kAny || host_of(&holder->route.addr.src_addr) == Host::kAny;
    return fail_with(has_wildcard ? EADDRNOTAVAIL : EADDRINUSE, -1);  // As Linux does.
  }
  all.ports.emplace(port, &id);
  store(id.route.addr.src_storage, address);
  port_of(id.route.addr.src_storage) = htons(port);
  return 0;
}

// Ends a connection or an attempt at one, and tells the peer.
void part(Id& id, const rdma_conn_param* refusal = nullptr) {
  const bool was_established = id.state == Id::State::kEstablished;
  id.state = Id::State::kEnded;
  Id* const peer = std::exchange(id.peer, nullptr);
  if (peer == nullptr) return;
  peer->peer = nullptr;
  peer->state = Id::State::kEnded;
  if (was_established) return tell(*peer, RDMA_CM_EVENT_DISCONNECTED);
  tell(*peer, RDMA_CM_EVENT_REJECTED, kRejectedByPeer, refusal);
}

// Takes an id's events out of its channel, with the requests that a listener never saw.
void withdraw_events(Id& id) {
  auto& events = static_cast<Channel&>(*id.channel).events;
  const auto is_request = [&](const auto& event) { return event->listen_id == &id; };
  for (auto found = std::ranges::find_if(events, is_request); found != events.end();
       found = std::ranges::find_if(events, is_request)) {
    const std::unique_ptr<Id> requested(static_cast<Id*>((*found)->id));
    part(*requested);
    withdraw_events(*requested);
  }
  std::erase_if(events, [&](const auto& event) { return event->id == &id; });
}

// For a queue pair that is not the caller's to move: one of rdma_create_qp(), or any on iWARP.
void make_ready_to_send(ibv_qp& pair, const Id& id) {
  ibv_qp_attr attributes{};
  attributes.dest_qp_num = id.peer_queue_pair;
  for (const ibv_qp_state state : {IBV_QPS_RTR, IBV_QPS_RTS}) {
    attributes.qp_state = state;
    ibv_modify_qp(&pair, &attributes, IBV_QP_STATE);
  }
}

void establish(Id& connector) {
  connector.state = connector.peer->state = Id::State::kEstablished;
  connector.peer->awaits_ready_to_use = quirks.loses_ready_to_use;
  if (!quirks.loses_ready_to_use) tell(*connector.peer, RDMA_CM_EVENT_ESTABLISHED);
}

// The device serves no reads, and makes none but the one of iWARP's handshake.
bool is_valid(const rdma_conn_param& given, std::uint8_t most_bytes) {
  const int most_reads = quirks.link == Link::kIwarp ? 1 : 0;
  return given.private_data_len <= most_bytes && given.responder_resources <= most_reads &&
         given.initiator_depth <= most_reads;
}

bool is_past_backlog(const Id& listener) {
  const auto is_request = [&](const auto& event) { return event->listen_id == &listener; };
  return std::ranges::count_if(static_cast<Channel*>(listener.channel)->events, is_request) >=
         listener.backlog;
}

void send_request(Id& connector, Id& listener, const rdma_conn_param& given) {
  Id& requested = *new Id();
  requested.channel = listener.channel;
  requested.context = listener.context;
  requested.ps = listener.ps;
  requested.route.addr.src_storage = connector.route.addr.dst_storage;
  requested.route.addr.dst_storage = connector.route.addr.src_storage;
  attach_to_device(requested);
  requested.peer_queue_pair = connector.qp != nullptr ? connector.qp->qp_num : given.qp_num;
  requested.traffic_class = connector.traffic_class;  // As Linux does, whatever the listener has.
  requested.peer_options = connector.own_options;
  requested.peer = &connector;
  connector.peer = &requested;
  connector.state = requested.state = Id::State::kSettingUp;

  auto event = make_event(requested, RDMA_CM_EVENT_CONNECT_REQUEST, 0, &given);
  event->listen_id = &listener;
  deliver(*listener.channel, std::move(event));
}

// Runs a step under the lock, and then waits for its outcome if the id is synchronous.
template <typename Step>
int perform(rdma_cm_id* id, Step step) {
  std::unique_lock lock(manager().mutex);
  const int result = step(static_cast<Id&>(*id));
  lock.unlock();
  return result == 0 ? complete(*id) : result;
}

}  // namespace

int complete(rdma_cm_id& id) {
  if (!static_cast<Id&>(id).is_synchronous) return 0;
  if (id.event != nullptr) rdma_ack_cm_event(std::exchange(id.event, nullptr));
  if (rdma_get_cm_event(id.channel, &id.event) != 0) return -1;
  if (id.event->event == RDMA_CM_EVENT_REJECTED) return fail_with(ECONNREFUSED, -1);
  return id.event->status == 0 ? 0 : fail_with(-id.event->status, -1);
}

int make_synchronous(rdma_cm_id& id) {
  rdma_event_channel* const own = rdma_create_event_channel();
  if (own == nullptr) return -1;
  const std::scoped_lock lock(manager().mutex);
  if (id.channel != nullptr) withdraw_events(static_cast<Id&>(id));
  id.channel = own;
  static_cast<Id&>(id).is_synchronous = true;
  return 0;
}

void move_address_of_listener(std::uint16_t port) {
  const std::scoped_lock lock(manager().mutex);
  Id& listener = *manager().ports.find(port)->second;
  listener.state = Id::State::kEnded;
  tell(listener, RDMA_CM_EVENT_ADDR_CHANGE);
}

extern "C" {

rdma_event_channel* rdma_create_event_channel() {
  const int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
  return fd < 0 ? nullptr : new Channel{{fd}, {}};
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  close(channel->fd);
  delete static_cast<Channel*>(channel);
}

// A count in the descriptor may be left over from an event that was withdrawn.
int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  if (quirks.sees_other_credentials) return fail_with(EACCES, -1);
  auto& events = static_cast<Channel*>(channel)->events;
  for (eventfd_t one = 0; eventfd_read(channel->fd, &one) == 0;) {
    const std::scoped_lock lock(manager().mutex);
    if (events.empty()) continue;
    ++events.front()->owner().events_to_acknowledge;
    *event = events.front().release();
    events.pop_front();
    return 0;
  }
  return -1;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  const std::unique_ptr<Event> owned(static_cast<Event*>(event));
  const std::scoped_lock lock(manager().mutex);
  --owned->owner().events_to_acknowledge;
  manager().acknowledged.notify_all();
  return 0;
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  if (ps != RDMA_PS_TCP) return fail_with(EPROTONOSUPPORT, -1);
  auto made = std::make_unique<Id>();
  made->channel = channel;
  made->context = context;
  made->ps = ps;
  if (channel == nullptr && make_synchronous(*made) != 0) return -1;
  *id = made.release();
  return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
  note_slow_call(__func__);
  if (quirks.sees_other_credentials) return fail_with(EACCES, -1);
  if (id->event != nullptr) rdma_ack_cm_event(id->event);
  const std::unique_ptr<Id> owned(static_cast<Id*>(id));
  Manager& all = manager();
  std::unique_lock lock(all.mutex);
  WEIR_ASSERT(!owned->is_in_iwarp_handshake());
  const auto [first, end] = all.ports.equal_range(ntohs(port_of(id->route.addr.src_storage)));
  const auto bound = std::find_if(first, end, [&](const auto& each) { return each.second == id; });
  if (bound != end) all.ports.erase(bound);
  part(*owned);
  withdraw_events(*owned);
  all.acknowledged.wait(lock, [&] { return owned->events_to_acknowledge == 0; });
  if (owned->is_synchronous) rdma_destroy_event_channel(id->channel);
  return 0;
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, std::size_t optlen) {
  if (level != RDMA_OPTION_ID) return 0;
  const std::scoped_lock lock(manager().mutex);
  auto& self = static_cast<Id&>(*id);
  if (optname == RDMA_OPTION_ID_TOS) {
    if (optlen != 1) return fail_with(EINVAL, -1);
    self.traffic_class = *static_cast<std::uint8_t*>(optval);
  } else if (optname == RDMA_OPTION_ID_AFONLY) {
    if (optlen != sizeof(int)) return fail_with(EINVAL, -1);
    self.keeps_to_its_family = *static_cast<int*>(optval) != 0;
  }
  return 0;
}

int rdma_set_local_ece(rdma_cm_id* id, ibv_ece* ece) {
  const std::scoped_lock lock(manager().mutex);
  static_cast<Id*>(id)->own_options = *ece;
  return 0;
}

int rdma_get_remote_ece(rdma_cm_id* id, ibv_ece* ece) {
  const std::scoped_lock lock(manager().mutex);
  *ece = static_cast<Id*>(id)->peer_options;
  return 0;
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  const Host host = host_of(addr);
  if (host == Host::kOther || (host == Host::kThis && quirks.has_lost_its_addresses)) {
    return fail_with(EADDRNOTAVAIL, -1);
  }
  const std::scoped_lock lock(manager().mutex);
  auto& self = static_cast<Id&>(*id);
  if (host == Host::kThis) attach_to_device(self);  // Linux binds loopback too, to no device.
  return bind_port(self, addr, reinterpret_cast<sockaddr_in*>(addr)->sin_port);
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  const std::scoped_lock lock(manager().mutex);
  if (port_of(id->route.addr.src_storage) == 0) return fail_with(EINVAL, -1);
  static_cast<Id*>(id)->state = Id::State::kListening;
  static_cast<Id*>(id)->backlog = backlog > 0 ? std::min(backlog, kMaxBacklog) : kMaxBacklog;
  return 0;
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int /*timeout_ms*/) {
  if (src_addr != nullptr && rdma_bind_addr(id, src_addr) != 0) return -1;
  return perform(id, [&](Id& self) {
    if (host_of(dst_addr) != Host::kThis) {
      tell(self, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
      return 0;
    }
    sockaddr_storage& local = self.route.addr.src_storage;
    if (const in_port_t port = port_of(local); port == 0) {
      if (bind_port(self, dst_addr, 0) != 0) return -1;
    } else if (self.verbs == nullptr) {
      store(local, dst_addr);
      port_of(local) = port;
    }
    store(self.route.addr.dst_storage, dst_addr);
    attach_to_device(self);
    tell(self, RDMA_CM_EVENT_ADDR_RESOLVED);
    return 0;
  });
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout_ms*/) {
  note_slow_call(__func__);
  return perform(id, [](Id& self) {
    tell(self, RDMA_CM_EVENT_ROUTE_RESOLVED);
    return 0;
  });
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  note_slow_call(__func__);
  if (!is_valid(*conn_param, kRequestBytes)) return fail_with(EINVAL, -1);
  return perform(id, [&](Id& self) {
    if (self.state != Id::State::kIdle) return fail_with(EINVAL, -1);
    sockaddr_storage& target = self.route.addr.dst_storage;
    Id* const listener = manager().holder_of(ntohs(port_of(target)), target.ss_family, false);
    if (listener == nullptr || listener->state != Id::State::kListening) {
      if (quirks.link == Link::kIwarp) return fail_with(ECONNREFUSED, -1);
      tell(self, RDMA_CM_EVENT_REJECTED, kNoListener);
    } else if (quirks.stale_connections > 0) {
      --quirks.stale_connections;
      self.state = Id::State::kEnded;
      tell(self, RDMA_CM_EVENT_REJECTED, kStaleConnection);
    } else if (!quirks.drops_past_backlog || !is_past_backlog(*listener)) {
      if (quirks.link == Link::kIwarp) self.iwarp_pair = QueuePair::find(conn_param->qp_num);
      if (self.iwarp_pair) self.iwarp_pair->is_in_iwarp_handshake = true;
      send_request(self, *listener, *conn_param);
    }
    return 0;
  });
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  if (!is_valid(*conn_param, kReplyBytes)) return fail_with(EINVAL, -1);
  return perform(id, [&](Id& self) {
    if (self.state != Id::State::kSettingUp) return fail_with(EINVAL, -1);
    Id& connector = *self.peer;
    connector.peer_queue_pair = self.qp != nullptr ? self.qp->qp_num : conn_param->qp_num;
    connector.peer_options = self.own_options;
    if (quirks.link == Link::kIwarp) self.iwarp_pair = QueuePair::find(conn_param->qp_num);
    if (self.qp != nullptr) make_ready_to_send(*self.qp, self);
    if (connector.qp == nullptr && !connector.iwarp_pair) {
      tell(connector, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, conn_param);
      return 0;
    }
    make_ready_to_send(connector.qp != nullptr ? *connector.qp : *connector.iwarp_pair, connector);
    tell(connector, RDMA_CM_EVENT_ESTABLISHED, 0, conn_param);
    establish(connector);
    return 0;
  });
}

int rdma_establish(rdma_cm_id* id) {
  const std::scoped_lock lock(manager().mutex);
  auto& self = static_cast<Id&>(*id);
  if (self.state != Id::State::kSettingUp) return fail_with(EINVAL, -1);
  establish(self);
  return 0;
}

int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  const std::scoped_lock lock(manager().mutex);
  auto& self = static_cast<Id&>(*id);
  if (event != IBV_EVENT_COMM_EST || self.state != Id::State::kEstablished)
    return fail_with(EINVAL, -1);
  if (!std::exchange(self.awaits_ready_to_use, false)) return fail_with(EISCONN, -1);
  tell(self, RDMA_CM_EVENT_ESTABLISHED);
  return 0;
}

int rdma_reject(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  if (private_data_len > kRefusalBytes) return fail_with(EINVAL, -1);
  const std::scoped_lock lock(manager().mutex);
  auto& self = static_cast<Id&>(*id);
  if (self.state != Id::State::kSettingUp) return fail_with(EINVAL, -1);
  rdma_conn_param refusal{};
  refusal.private_data = private_data;
  refusal.private_data_len = private_data_len;
  part(self, &refusal);
  return 0;
}

int rdma_disconnect(rdma_cm_id* id) {
  const std::scoped_lock lock(manager().mutex);
  auto& self = static_cast<Id&>(*id);
  WEIR_ASSERT(!self.is_in_iwarp_handshake());
  if (self.state != Id::State::kEstablished) return fail_with(EINVAL, -1);
  if (self.iwarp_pair) self.iwarp_pair->deliver_bytes_left_to_tcp();
  part(self);
  tell(self, RDMA_CM_EVENT_DISCONNECTED);
  return 0;
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  const std::scoped_lock lock(manager().mutex);
  qp_attr->dest_qp_num = static_cast<Id*>(id)->peer_queue_pair;
  qp_attr->ah_attr.grh.traffic_class = static_cast<Id*>(id)->traffic_class;
  qp_attr->timeout = kPathTimeoutExponent;
  *qp_attr_mask = IBV_QP_STATE;
  if (qp_attr->qp_state == IBV_QPS_RTR) *qp_attr_mask |= IBV_QP_AV;
  if (qp_attr->qp_state == IBV_QPS_RTS) *qp_attr_mask |= IBV_QP_TIMEOUT;
  return 0;
}

}  // extern "C"

}  // namespace weir::stand_in
