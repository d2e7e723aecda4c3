#include "core/bypass/rdma_finder.h"

#include <atomic>
#include <map>
#include <utility>
#include <vector>

#include "core/bypass/errors.h"
#include "core/bypass/session.h"
#include "core/socket/event_loop.h"
#include "core/transport/loopback.h"

namespace weir::bypass {
namespace {

using sockets::Timer;
using transport::EndpointId;
using transport::Event;
using transport::Lock;
using transport::Time;

// The caller's side of a Session's search.
class RdmaSearch final : public Search {
 public:
  RdmaSearch(std::shared_ptr<Mailbox> mailbox, std::shared_ptr<Timer> session, const Address& peer,
             SilentHosts& silent_hosts)
      : mailbox_(std::move(mailbox)),
        session_(std::move(session)),
        peer_(peer),
        silent_hosts_(silent_hosts) {}
  RdmaSearch(const RdmaSearch&) = delete;
  RdmaSearch& operator=(const RdmaSearch&) = delete;

  ~RdmaSearch() override {
    Lock lock(*mailbox_->mutex);
    mailbox_->watcher.reset();
    const std::optional<Outcome> unwanted = std::exchange(mailbox_->outcome, std::nullopt);
    lock.unlock();
    session_->set(Time::zero());
  }

  std::optional<Outcome> step(Time now) override {
    const Lock lock(*mailbox_->mutex);
    std::optional<Outcome> outcome = std::exchange(mailbox_->outcome, std::nullopt);
    if (outcome && outcome->error().code() == kSilentHost.code()) silent_hosts_.add(peer_, now);
    return outcome;
  }

  [[nodiscard]] Error obstacle() const override {
    const Lock lock(*mailbox_->mutex);
    return mailbox_->obstacle;
  }

 private:
  const std::shared_ptr<Mailbox> mailbox_;
  const std::shared_ptr<Timer> session_;
  const Address peer_;
  SilentHosts& silent_hosts_;
};

}  // namespace

// Runs the two tasks, and hands each event to its session.
class RdmaFinder::Manager final : private Session::Host {
 public:
  Manager(transport::Transport& transport, transport::Runtime& runtime,
          std::span<const std::byte> key, Random random)
      : transport_(transport),
        runtime_(runtime),
        key_(key),
        random_(std::move(random)),
        control_(runtime, "bypass-cm", {&transport.connection_events()},
                 [this](Event& event) { on_connection_event(event); }),
        events_(runtime, "bypass-cq", {&transport.completion_events()},
                [this](Event& event) { on_completion_event(event); }),
        mutex_(runtime.make_mutex()) {}
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;

  ~Manager() {
    control_.stop();
    events_.stop();
    sessions_.clear();
  }

  Result<std::unique_ptr<Search>> search(const Terms& terms,
                                         std::shared_ptr<sockets::Watcher> watcher,
                                         SilentHosts& silent_hosts) {
    if (terms.role == Role::kAcceptor && silent_hosts.contains(terms.peer, runtime_.now())) {
      return kSilentHost;
    }
    if (const Status status = events_.start(); !status) return status.error();
    if (const Status status = control_.start(); !status) return status.error();

    const auto mailbox = std::make_shared<Mailbox>(
        Mailbox{runtime_.make_mutex(), std::move(watcher), std::nullopt, kNoWeirAtPeer});
    const std::uint64_t id = ++searches_;
    const auto timer = std::make_shared<Timer>(control_, [this, id](Duration /*lateness*/) {
      step(id);
      return std::nullopt;
    });
    Lock lock(*mutex_);
    newcomers_.emplace(id,
                       std::make_unique<Session>(static_cast<Host&>(*this), terms, mailbox, timer));
    lock.unlock();
    timer->set(Time::zero());
    return {std::make_unique<RdmaSearch>(mailbox, timer, terms.peer, silent_hosts)};
  }

  [[nodiscard]] bool is_closing_links() const { return closing_links_ != 0; }

 private:
  using Sessions = std::map<std::uint64_t, std::unique_ptr<Session>>;

  struct Route {
    std::shared_ptr<Timer> timer;
    std::shared_ptr<SharedStream> stream;
  };

  transport::Transport& transport() override { return transport_; }
  transport::Runtime& runtime() override { return runtime_; }
  sockets::EventLoop& completion_loop() override { return events_; }
  [[nodiscard]] const Key& key() const override { return key_; }
  std::atomic<int>& closing_links() override { return closing_links_; }

  wire::Nonce make_nonce() override {
    wire::Nonce nonce{};
    random_(nonce);
    return nonce;
  }

  Result<std::shared_ptr<transport::Acceptor>> listen(const Terms& terms) override {
    std::erase_if(ports_, [](const auto& port) { return port.expired(); });
    for (const auto& weak : ports_) {
      std::shared_ptr<transport::Acceptor> port = weak.lock();
      if (port->local_address() == terms.local) return port;
    }
    auto made = transport_.listen(terms.local, false, terms.fabric);
    if (!made) return made.error();
    std::shared_ptr<transport::Acceptor> port = std::move(*made);
    ports_.push_back(port);
    return port;
  }

  void route_completions(EndpointId id, std::shared_ptr<Timer> timer,
                         std::shared_ptr<SharedStream> stream) override {
    const Lock lock(*mutex_);
    if (timer) events_.list_channels_again();
    if (timer || stream) {
      routes_[id] = {std::move(timer), std::move(stream)};
    } else {
      routes_.erase(id);
    }
  }

  void step(std::uint64_t id) {
    Lock lock(*mutex_);
    sessions_.merge(newcomers_);
    lock.unlock();
    const auto session = sessions_.find(id);
    if (session != sessions_.end() && !session->second->step()) sessions_.erase(session);
  }

  // Several sessions may share the port that an event names.
  void on_connection_event(Event& event) {
    if (event.kind == transport::EventKind::kConnectRequest) return on_request(event);
    std::vector<std::uint64_t> concerned;
    for (const auto& [id, session] : sessions_) {
      if (session->on_event(event)) concerned.push_back(id);
    }
    for (const std::uint64_t id : concerned) step(id);
  }

  void on_request(Event& request) {
    if (!request.queue_pair) return;
    const std::optional<wire::Greeting> dial = wire::Greeting::decode(request.private_data);
    if (!dial) return;
    if (dial->version != wire::kVersion) {
      for (const auto& entry : sessions_) entry.second->on_other_version(request);
      return refuse(*request.queue_pair, wire::Greeting::Kind::kOtherVersion);
    }
    for (const auto& [id, session] : sessions_) {
      if (session->on_request(request, *dial)) return step(id);
    }
    refuse(*request.queue_pair, wire::Greeting::Kind::kUnknownConnection);
  }

  void on_completion_event(const Event& event) {
    Lock lock(*mutex_);
    const auto found = routes_.find(event.endpoint);
    if (found == routes_.end()) return;
    const Route route = found->second;
    lock.unlock();
    if (route.stream) return route.stream->on_completion_event();
    route.timer->set(Time::zero());
  }

  transport::Transport& transport_;
  transport::Runtime& runtime_;
  const Key key_;
  const Random random_;
  sockets::EventLoop control_;
  sockets::EventLoop events_;
  std::atomic<int> closing_links_ = 0;
  std::uint64_t searches_ = 0;  // The caller's.

  const std::unique_ptr<transport::Mutex> mutex_;  // For these two.
  std::map<EndpointId, Route> routes_;
  Sessions newcomers_;

  // The control task's.
  Sessions sessions_;
  std::vector<std::weak_ptr<transport::Acceptor>> ports_;
};

RdmaFinder::RdmaFinder(transport::Transport& transport, transport::Runtime& runtime,
                       std::span<const std::byte> key, Random random, SilentHosts* silent_hosts)
    : silent_hosts_(silent_hosts != nullptr ? *silent_hosts : own_silent_hosts_),
      manager_(std::make_unique<Manager>(transport, runtime, key, std::move(random))) {}

RdmaFinder::~RdmaFinder() = default;

Result<std::unique_ptr<Search>> RdmaFinder::search(const Terms& terms,
                                                   std::shared_ptr<sockets::Watcher> watcher) {
  // The kernel would bind such an address to any adapter, and open the port to the whole fabric.
  for (const Address& address : {terms.local, terms.peer}) {
    if (address.is_wildcard() || transport::is_loopback(address)) return kLoopback;
  }
  return manager_->search(terms, std::move(watcher), silent_hosts_);
}

bool RdmaFinder::is_closing_links() const { return manager_->is_closing_links(); }

}  // namespace weir::bypass
