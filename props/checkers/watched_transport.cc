#include "props/checkers/watched_transport.h"

#include <algorithm>
#include <utility>

#include "core/transport/batch.h"
#include "core/transport/errors.h"

namespace weir::props {
namespace {

using transport::Event;
using transport::EventKind;

// Holds a counter one higher for as long as it lives.
class Counted {
 public:
  explicit Counted(std::size_t& count) : count_(count) { ++count_; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  std::size_t& count_;
};

class WatchedRegion final : public transport::Region {
 public:
  WatchedRegion(std::unique_ptr<Region> inner, transport::Access access, Monitor::End& end)
      : inner_(std::move(inner)),
        registration_{inner_->bytes(), inner_->local_key(), inner_->remote_key(), access},
        watcher_(end.watcher),
        held_(end.host.holdings.regions) {
    watcher_.registered(registration_);
  }
  ~WatchedRegion() override { watcher_.deregistered(registration_); }

  std::span<std::byte> bytes() const override { return inner_->bytes(); }
  std::uint32_t local_key() const override { return inner_->local_key(); }
  std::uint32_t remote_key() const override { return inner_->remote_key(); }

 private:
  std::unique_ptr<Region> inner_;
  Registration registration_;
  EndWatcher& watcher_;
  Counted held_;
};

class WatchedQueuePair final : public transport::QueuePair {
 public:
  WatchedQueuePair(std::unique_ptr<QueuePair> inner, Monitor::End& end)
      : inner_(std::move(inner)), end_(end), held_(end.host.holdings.queue_pairs) {}
  ~WatchedQueuePair() override { end_.watcher.destroyed(); }

  transport::EndpointId id() const override { return inner_->id(); }
  transport::DeviceLimits limits() const override { return inner_->limits(); }
  Address local_address() const override { return inner_->local_address(); }
  Address peer_address() const override { return inner_->peer_address(); }

  Result<transport::QueueSizes> create(transport::QueueSizes wanted,
                                       transport::Service service) override {
    end_.watcher.judge().require(
        service == transport::Service::kReliable && wanted.fetch_depth == 0,
        Invariant::kTransportContract,
        "a stream's queue pair must be reliable and serve no fetches");
    const auto granted = inner_->create(wanted, service);
    if (granted) end_.watcher.created(wanted, *granted, limits().is_iwarp);
    return granted;
  }

  Result<std::unique_ptr<transport::Region>> allocate(std::size_t bytes,
                                                      transport::Access access) override {
    return watched(inner_->allocate(bytes, access), access);
  }

  Result<std::unique_ptr<transport::Region>> expose(std::span<std::byte> memory) override {
    return watched(inner_->expose(memory), transport::Access::kRemoteWrite);
  }

  Status connect(std::span<const std::byte> private_data) override {
    say_hello(private_data);
    return inner_->connect(private_data);
  }

  Status accept(std::span<const std::byte> private_data) override {
    say_hello(private_data);
    end_.host.monitor.join(end_);
    return inner_->accept(private_data);
  }

  void refuse(std::span<const std::byte> private_data) override { inner_->refuse(private_data); }

  void disconnect() override {
    end_.watcher.disconnected();
    inner_->disconnect();
  }

  Status post(const transport::Batch& batch) override {
    const Counted call = enter();
    end_.watcher.posting(batch);
    return inner_->post(batch);
  }

  // A stream has no use for these.
  Status post(const transport::ReliableBatch& /*batch*/) override {
    return transport::kUnsupported;
  }
  Status post(const transport::Datagrams& /*batch*/) override { return transport::kUnsupported; }
  Result<transport::Destination> peer_destination() const override {
    return transport::kUnsupported;
  }

  Status post_receives(std::span<const transport::Receive> receives) override {
    const Counted call = enter();
    end_.watcher.posting(receives);
    return inner_->post_receives(receives);
  }

  Result<std::size_t> poll(std::span<transport::Completion> completions) override {
    const Counted call = enter();
    const auto count = inner_->poll(completions);
    if (count) end_.watcher.polled(completions.first(*count), *count < completions.size());
    return count;
  }

  Status arm() override {
    const Counted call = enter();
    end_.watcher.arming();
    return inner_->arm();
  }

 private:
  Result<std::unique_ptr<transport::Region>> watched(
      Result<std::unique_ptr<transport::Region>> region, transport::Access access) {
    if (region) return {std::make_unique<WatchedRegion>(std::move(*region), access, end_)};
    end_.watcher.refused(region.error());
    return region;
  }

  void say_hello(std::span<const std::byte> private_data) {
    end_.local_address = local_address();
    end_.peer_address = peer_address();
    end_.watcher.said_hello(wire::read_hello(private_data));
  }

  Counted enter() {
    end_.watcher.judge().require(calls_ == 0, Invariant::kTransportContract,
                                 "two tasks are calling its queue pair at once");
    return Counted(calls_);
  }

  std::unique_ptr<QueuePair> inner_;
  Monitor::End& end_;
  Counted held_;
  std::size_t calls_ = 0;
};

class WatchedAcceptor final : public transport::Acceptor {
 public:
  WatchedAcceptor(std::unique_ptr<Acceptor> inner, Monitor::Host& host)
      : inner_(std::move(inner)), held_(host.holdings.acceptors) {}

  transport::EndpointId id() const override { return inner_->id(); }
  Address local_address() const override { return inner_->local_address(); }

 private:
  std::unique_ptr<Acceptor> inner_;
  Counted held_;
};

class WatchedTransport final : public transport::Transport {
 public:
  WatchedTransport(Transport& inner, Monitor::Host& host) : inner_(inner), host_(host) {}

  Result<std::unique_ptr<transport::Acceptor>> listen(const Address& local, int backlog,
                                                      bool only_ipv6) override {
    auto acceptor = inner_.listen(local, backlog, only_ipv6);
    if (!acceptor) return acceptor;
    return {std::make_unique<WatchedAcceptor>(std::move(*acceptor), host_)};
  }

  Result<std::unique_ptr<transport::QueuePair>> resolve(const Address& peer,
                                                        const Address& local) override {
    auto queue_pair = inner_.resolve(peer, local);
    if (!queue_pair) return queue_pair;
    Monitor::End& end = host_.monitor.add_end(host_, (*queue_pair)->id(), "connector");
    end.peer_address = peer;
    return {std::make_unique<WatchedQueuePair>(std::move(*queue_pair), end)};
  }

  std::optional<Event> wait(transport::Time deadline) override {
    // A task that is back this soon may be about to look at a burst.
    host_.is_asleep =
        !is_interrupted_ && deadline > host_.monitor.now() + WakeChecker::kLongestHold;
    if (host_.is_asleep) {
      for (Monitor::End* end : host_.ends) end->watcher.left_alone();
    }
    std::optional<Event> event = inner_.wait(deadline);
    host_.is_asleep = false;
    if (event) {
      show(*event);
    } else {
      is_interrupted_ = false;
    }
    return event;
  }

  void interrupt() override {
    host_.is_asleep = false;
    is_interrupted_ = true;
    inner_.interrupt();
  }

 private:
  void show(Event& event) {
    const wire::Hello hello = wire::read_hello(event.private_data);
    if (event.kind == EventKind::kConnectRequest) {
      Monitor::End& end = host_.monitor.add_end(host_, event.queue_pair->id(), "acceptor");
      end.request = hello;
      end.watcher.event_taken(event.kind);
      end.watcher.heard_hello(hello);
      event.queue_pair = std::make_unique<WatchedQueuePair>(std::move(event.queue_pair), end);
      return;
    }
    const auto end = std::ranges::find(host_.ends, event.endpoint, &Monitor::End::id);
    if (end == host_.ends.end()) return;
    (*end)->watcher.event_taken(event.kind);
    if (event.kind == EventKind::kEstablished && !(*end)->request) {
      (*end)->watcher.heard_hello(hello);
    }
  }

  Transport& inner_;
  Monitor::Host& host_;
  bool is_interrupted_ = false;
};

}  // namespace

std::unique_ptr<transport::Transport> watch(transport::Transport& inner, Monitor::Host& host) {
  return std::make_unique<WatchedTransport>(inner, host);
}

}  // namespace weir::props
