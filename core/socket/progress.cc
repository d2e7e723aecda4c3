#include "core/socket/progress.h"

#include <algorithm>
#include <utility>

#include "core/socket/deadline.h"
#include "core/transport/assert.h"
#include "core/transport/loopback.h"

namespace weir::sockets {
namespace {

using transport::Event;
using transport::EventSource;
using transport::Transport;

std::vector<EventSource*> sources_of(const std::vector<Transport*>& transports,
                                     EventSource& (Transport::*source)()) {
  std::vector<EventSource*> sources;
  sources.reserve(transports.size());
  for (Transport* transport : transports) sources.push_back(&(transport->*source)());
  return sources;
}

}  // namespace

Progress::Progress(std::vector<Transport*> transports, transport::Runtime& runtime, Tuning tuning,
                   transport::Directory* directory)
    : transports_(std::move(transports)),
      runtime_(runtime),
      tuning_(tuning),
      directory_(directory),
      progress_loop_(runtime, "progress", sources_of(transports_, &Transport::completion_events),
                     [this](Event& event) { on_completion_event(event); }),
      control_loop_(runtime, "control", sources_of(transports_, &Transport::connection_events),
                    [this](Event& event) { on_connection_event(event); }),
      queues_(runtime, progress_loop_),
      ticker_(runtime, progress_loop_),
      intake_budget_(runtime, ticker_, tuning_.buffers.intake_chunk_bytes),
      disposer_(runtime, control_loop_),
      waiter_(runtime, tuning_.spin),
      finish_mutex_(runtime.make_mutex()),
      mutex_(runtime.make_mutex()),
      emptied_(runtime.make_condition()),
      is_in_use_(transports_.size()) {
  WEIR_ASSERT(!transports_.empty());
  woken_.reserve(4);  // So that waking a few connections at once allocates nothing.
}

Progress::~Progress() {
  stop();
  WEIR_ASSERT(endpoints_.empty() && grown_bytes_ == 0 && local_ring_bytes_ == 0);
}

// As for TCP, to dial the wildcard is to dial this host. Where no transport fits, the first
// refuses.
std::size_t Progress::transport_for(const Address& address) const {
  const bool is_local = transport::is_loopback(address) || address.is_wildcard();
  const auto found = std::ranges::find(transports_, is_local, &Transport::is_local);
  return found == transports_.end() ? 0 : static_cast<std::size_t>(found - transports_.begin());
}

// Each connection that is closed has a timer of its own, so even an endless wait ends.
bool Progress::drain_for(Duration time) {
  Lock lock(*mutex_);
  is_finishing_ = true;
  lock.unlock();
  for_each_endpoint(&Endpoint::close);
  lock.lock();
  const transport::Time deadline = deadline_after(runtime_.now(), time);
  while (!endpoints_.empty() && runtime_.now() < deadline) {
    emptied_->wait(*mutex_, deadline, "for its connections to drain");
  }
  return endpoints_.empty();
}

std::uint64_t Progress::finish() {
  const Lock alone(*finish_mutex_);
  drain_for(kForever);
  stop();
  is_finishing_ = false;
  return lost_bytes_.exchange(0);
}

void Progress::forget(std::span<const EventKey> keys) {
  const Lock lock(*mutex_);
  for (const EventKey& key : keys) endpoints_.erase(key);
  if (endpoints_.empty()) emptied_->notify_all();
}

void Progress::forget_later(EventKey key) {
  disposer_.dispose(std::shared_ptr<void>(this, [this, key](void* /*self*/) {
    forget({&key, 1});
  }));
}

Status Progress::add(const std::shared_ptr<Endpoint>& endpoint, std::span<const EventKey> keys) {
  intake_budget_.measure();
  for (EventLoop* loop : {&progress_loop_, &control_loop_}) {
    if (Status started = loop->start(); !started) return started;
  }
  for (const EventKey& key : keys) {
    const bool is_new = endpoints_.emplace(key, endpoint).second;
    WEIR_ASSERT(is_new);
    if (!is_in_use_[key.transport]) control_loop_.list_channels_again();
    is_in_use_[key.transport] = true;
  }
  return {};
}

void Progress::on_completion_event(const Event& event) {
  WEIR_ASSERT(event.kind == transport::EventKind::kCompletion);
  const std::shared_ptr<SharedQueue> queue = queues_.find({event.source, event.endpoint});
  if (!queue) return;
  queue->on_event(woken_);
  for (const std::shared_ptr<QueueMember>& member : woken_) member->on_wakeup();
  woken_.clear();
  ticker_.follow(queue);
}

void Progress::on_connection_event(Event& event) {
  const EventKey key{event.source, event.endpoint};
  Lock lock(*mutex_);
  const auto kept = endpoints_.find(key);
  const std::shared_ptr<Endpoint> endpoint = kept == endpoints_.end() ? nullptr : kept->second;
  lock.unlock();
  if (endpoint) return endpoint->on_event(event);

  // It has broken. Its members hear that from their queue pairs.
  if (const std::shared_ptr<SharedQueue> queue = queues_.find(key)) queue->refuse_members();
}

void Progress::for_each_endpoint(void (Endpoint::*call)()) {
  std::vector<std::shared_ptr<Endpoint>> all;
  Lock lock(*mutex_);
  all.reserve(endpoints_.size());
  for (const auto& [key, endpoint] : endpoints_) all.push_back(endpoint);
  lock.unlock();
  for (const std::shared_ptr<Endpoint>& endpoint : all) (*endpoint.*call)();
}

void Progress::stop() {
  control_loop_.stop();
  progress_loop_.stop();
  for_each_endpoint(&Endpoint::drop);
  disposer_.flush();
}

}  // namespace weir::sockets
