#pragma once

#include <compare>
#include <cstddef>
#include <memory>
#include <vector>

#include "core/transport/events.h"
#include "core/transport/runtime.h"
#include "weir/stack.h"

namespace weir::sockets {

using transport::Lock;

class Progress;
class SpinAccount;

// Names an endpoint or a completion queue among all of a host's transports.
struct EventKey {
  std::size_t transport;
  transport::EndpointId id;

  auto operator<=>(const EventKey&) const = default;
};

// Hears that an endpoint's readiness may have changed.
class Watcher {
 public:
  virtual ~Watcher() = default;

  // Called from any task, with the endpoint's lock held.
  virtual void wake() = 0;
};

// A connection or a listening port: something that gets events, and that tasks wait for. No call of
// one waits. Each has a mutex of its own, and no task holds two.
class Endpoint {
 public:
  explicit Endpoint(const Progress& progress);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  // From the control task.
  virtual void on_event(transport::Event& event) = 0;

  // Delivers what was accepted, if the peer takes it, and then has its Progress forget it.
  virtual void close() = 0;

  // Ends at once. The endpoint then uses neither its Progress nor a Transport again.
  virtual void drop() = 0;

  // With `will_sleep`, the watchers are sure to be woken when the answer changes.
  virtual Readiness readiness(bool will_sleep) = 0;

  // For a call that begins to wait. Null unless the peer is on this host.
  virtual SpinAccount* begin_wait() { return nullptr; }

  void add_watcher(Watcher& watcher);
  void remove_watcher(Watcher& watcher);

  [[nodiscard]] bool is_abandoned() const { return *is_abandoned_; }

 protected:
  [[nodiscard]] const std::shared_ptr<transport::Mutex>& shared_mutex() const { return mutex_; }
  [[nodiscard]] transport::Mutex& mutex() const { return *mutex_; }
  [[nodiscard]] Lock locked() const { return Lock(*mutex_); }

  // It needs the lock.
  void wake_watchers();

 private:
  std::shared_ptr<transport::Mutex> mutex_;
  std::vector<Watcher*> watchers_;
  std::shared_ptr<const bool> is_abandoned_;
};

// What a handle refers to, or null if it is not open in this process.
template <typename Kind>
Kind* opened(const std::shared_ptr<Kind>& endpoint) {
  return endpoint && !endpoint->is_abandoned() ? endpoint.get() : nullptr;
}

}  // namespace weir::sockets
