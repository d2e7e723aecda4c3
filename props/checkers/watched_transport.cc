#include "props/checkers/watched_transport.h"

#include <algorithm>
#include <map>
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

// Calls on one object must not overlap.
Counted enter(std::size_t& calls, Judge& judge) {
  judge.require(calls == 0, Invariant::kTransportContract, "two tasks are calling it at once");
  return Counted(calls);
}

class WatchedCompletionQueue final : public transport::CompletionQueue {
 public:
  WatchedCompletionQueue(std::unique_ptr<CompletionQueue> inner, std::uint32_t capacity,
                         Monitor::Host& host)
      : inner_(std::move(inner)),
        host_(host),
        watcher_(host.add_queue(inner_->id(), capacity)),
        held_(host.holdings.completion_queues) {}
  ~WatchedCompletionQueue() override { watcher_.destroyed(); }

  transport::EndpointId id() const override { return inner_->id(); }

  Result<std::size_t> poll(std::span<transport::Completion> completions) override {
    const Counted call = enter(calls_, watcher_.judge());
    watcher_.polling();
    const auto count = inner_->poll(completions);
    if (!count) return count;
    if (*count != 0) host_.idle.traffic();
    watcher_.polled(completions.first(*count), *count < completions.size());
    return count;
  }

  Status arm() override {
    const Counted call = enter(calls_, watcher_.judge());
    watcher_.arming();
    return inner_->arm();
  }

  CompletionQueue& inner() { return *inner_; }
  CompletionQueueWatcher& watcher() { return watcher_; }

 private:
  std::unique_ptr<CompletionQueue> inner_;
  Monitor::Host& host_;
  CompletionQueueWatcher& watcher_;
  Counted held_;
  std::size_t calls_ = 0;
};

class WatchedDevice final : public transport::Device {
 public:
  WatchedDevice(Device& inner, Monitor::Host& host) : inner_(inner), host_(host) {}

  transport::DeviceLimits limits() const override { return inner_.limits(); }

  Result<std::unique_ptr<transport::CompletionQueue>> create_completion_queue(
      std::uint32_t capacity) override {
    auto queue = inner_.create_completion_queue(capacity);
    if (!queue) return queue;
    return {std::make_unique<WatchedCompletionQueue>(std::move(*queue), capacity, host_)};
  }

 private:
  Device& inner_;
  Monitor::Host& host_;
};

using Devices = std::map<transport::Device*, WatchedDevice>;

class WatchedQueuePair final : public transport::QueuePair {
 public:
  WatchedQueuePair(std::unique_ptr<QueuePair> inner, Monitor::End& end, Devices& devices)
      : inner_(std::move(inner)),
        end_(end),
        devices_(devices),
        held_(end.host.holdings.queue_pairs) {}

  ~WatchedQueuePair() override {
    end_.watcher.destroyed();
    inner_.reset();
    if (queue_ != nullptr) queue_->left(end_.watcher);
  }

  const transport::QueuePairInfo& info() const override {
    info_ = inner_->info();
    if (info_.device != nullptr) {
      info_.device = &devices_.try_emplace(info_.device, *info_.device, end_.host).first->second;
    }
    return info_;
  }

  Result<transport::QueueSizes> create(transport::QueueSizes wanted,
                                       transport::CompletionQueue& completions) override {
    end_.watcher.judge().require(wanted.fetch_depth == 0, Invariant::kTransportContract,
                                 "a stream's queue pair must serve no fetches");
    auto& queue = dynamic_cast<WatchedCompletionQueue&>(completions);
    const auto granted = inner_->create(wanted, queue.inner());
    if (!granted) return granted;
    end_.watcher.created(wanted, *granted, info().device->limits());
    queue_ = &queue.watcher();
    queue_->joined(end_.watcher, info().number, *granted);
    return granted;
  }

  Result<std::unique_ptr<transport::Region>> allocate(std::size_t bytes, transport::Access access,
                                                      transport::Ordering ordering) override {
    const SlowCall call(end_);
    return watched(inner_->allocate(bytes, access, ordering), access);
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
  void confirm_established() override { inner_->confirm_established(); }
  bool start_orderly_close() override { return inner_->start_orderly_close(); }

  void disconnect() override {
    const SlowCall call(end_);
    end_.watcher.disconnected();
    inner_->disconnect();
  }

  Status post(const transport::Batch& batch) override {
    const Counted call = enter(calls_, end_.watcher.judge());
    end_.host.idle.traffic();
    end_.watcher.posting(batch);
    return inner_->post(batch);
  }

  Status post_receives(std::span<const transport::Receive> receives) override {
    const Counted call = enter(calls_, end_.watcher.judge());
    end_.watcher.posting(receives);
    return inner_->post_receives(receives);
  }

 private:
  // Adds the time for which it lives to the end's time in the kernel.
  class SlowCall {
   public:
    explicit SlowCall(Monitor::End& end) : end_(end), start_(end.host.monitor.now()) {}
    SlowCall(const SlowCall&) = delete;
    SlowCall& operator=(const SlowCall&) = delete;
    ~SlowCall() { end_.watcher.ledger().kernel_time += end_.host.monitor.now() - start_; }

   private:
    Monitor::End& end_;
    transport::Time start_;
  };

  Result<std::unique_ptr<transport::Region>> watched(
      Result<std::unique_ptr<transport::Region>> region, transport::Access access) {
    if (region) return {std::make_unique<WatchedRegion>(std::move(*region), access, end_)};
    end_.watcher.refused(region.error());
    return region;
  }

  void say_hello(std::span<const std::byte> private_data) {
    end_.local_address = info().local;
    end_.peer_address = info().peer;
    end_.watcher.said_hello(wire::read_hello(private_data));
  }

  std::unique_ptr<QueuePair> inner_;
  Monitor::End& end_;
  Devices& devices_;
  Counted held_;
  mutable transport::QueuePairInfo info_;  // The inner one's, but for the device.
  CompletionQueueWatcher* queue_ = nullptr;
  std::size_t calls_ = 0;
};

class WatchedAcceptor final : public transport::Acceptor {
 public:
  WatchedAcceptor(std::unique_ptr<Acceptor> inner, Monitor::Host& host)
      : inner_(std::move(inner)), held_(host.holdings.acceptors) {}

  transport::EndpointId id() const override { return inner_->id(); }
  Address local_address() const override { return inner_->local_address(); }
  void set_fabric(const FabricOptions& fabric) override { inner_->set_fabric(fabric); }

 private:
  std::unique_ptr<Acceptor> inner_;
  Counted held_;
};

class WatchedEvents final : public transport::EventSource {
 public:
  enum class Kind : std::uint8_t { kConnection, kCompletion };

  WatchedEvents(EventSource& inner, Kind kind, Monitor::Host& host, Devices& devices)
      : inner_(inner), kind_(kind), host_(host), devices_(devices) {}

  void list_channels(std::vector<transport::Channel>& channels) override {
    inner_.list_channels(channels);
    host_.has_listed_completions = kind_ == Kind::kCompletion;
  }

  void read(transport::Channel channel, std::vector<Event>& events) override {
    const std::size_t first = events.size();
    inner_.read(channel, events);
    for (Event& event : std::span(events).subspan(first)) show(event);
  }

 private:
  void show(Event& event) {
    if (event.kind == EventKind::kCompletion) {
      host_.idle.event_taken();
      return host_.queues.at(event.endpoint).event_taken();
    }
    host_.idle.acted(host_.monitor.now());
    const wire::Hello hello = wire::read_hello(event.private_data);
    if (event.kind == EventKind::kConnectRequest) {
      Monitor::End& end = host_.monitor.add_end(host_, event.queue_pair->info().id, "acceptor");
      end.request = hello;
      end.watcher.event_taken(event.kind);
      end.watcher.heard_hello(hello);
      event.queue_pair =
          std::make_unique<WatchedQueuePair>(std::move(event.queue_pair), end, devices_);
      return;
    }
    const auto end = std::ranges::find(host_.ends, event.endpoint, &Monitor::End::id);
    if (end == host_.ends.end()) return;
    (*end)->watcher.event_taken(event.kind);
    if (event.kind == EventKind::kEstablished && !(*end)->request) {
      (*end)->watcher.heard_hello(hello);
    }
  }

  EventSource& inner_;
  Kind kind_;
  Monitor::Host& host_;
  Devices& devices_;
};

class WatchedTransport final : public transport::Transport {
 public:
  WatchedTransport(Transport& inner, Monitor::Host& host)
      : inner_(inner),
        host_(host),
        connection_events_(inner.connection_events(), WatchedEvents::Kind::kConnection, host,
                           devices_),
        completion_events_(inner.completion_events(), WatchedEvents::Kind::kCompletion, host,
                           devices_) {}

  Result<std::unique_ptr<transport::Acceptor>> listen(const Address& local, bool only_ipv6,
                                                      const FabricOptions& fabric) override {
    auto acceptor = inner_.listen(local, only_ipv6, fabric);
    if (!acceptor) return acceptor;
    return {std::make_unique<WatchedAcceptor>(std::move(*acceptor), host_)};
  }

  Result<std::unique_ptr<transport::QueuePair>> resolve(const Address& peer, const Address& local,
                                                        const FabricOptions& fabric) override {
    auto queue_pair = inner_.resolve(peer, local, fabric);
    if (!queue_pair) return queue_pair;
    Monitor::End& end = host_.monitor.add_end(host_, (*queue_pair)->info().id, "connector");
    end.peer_address = peer;
    return {std::make_unique<WatchedQueuePair>(std::move(*queue_pair), end, devices_)};
  }

  transport::EventSource& connection_events() override { return connection_events_; }
  transport::EventSource& completion_events() override { return completion_events_; }

 private:
  Transport& inner_;
  Monitor::Host& host_;
  Devices devices_;
  WatchedEvents connection_events_;
  WatchedEvents completion_events_;
};

}  // namespace

std::unique_ptr<transport::Transport> watch(transport::Transport& inner, Monitor::Host& host) {
  return std::make_unique<WatchedTransport>(inner, host);
}

}  // namespace weir::props
