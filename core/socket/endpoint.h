#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "core/socket/progress.h"
#include "core/transport/runtime.h"
#include "core/transport/transport.h"
#include "weir/stack.h"

namespace weir::sockets {

using Lock = std::unique_lock<transport::Mutex>;

// Hears that an endpoint's readiness may have changed.
class Watcher {
 public:
  virtual ~Watcher() = default;

  // Called from any task, with the endpoint's lock held.
  virtual void wake() = 0;
};

// A connection or a listening port: something that gets events, and that tasks wait for. Each has a
// mutex of its own, and no task holds two.
class Endpoint {
 public:
  explicit Endpoint(const Progress& progress);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  // From the progress task.
  virtual void on_event(transport::Event& event) = 0;
  virtual void on_deadline() {}
  virtual bool on_look() { return false; }  // Returns whether it wants another.

  // Three ways to end, each less patient than the last. None waits. After drop(), the endpoint uses
  // neither its Progress nor its Transport again.
  virtual void close() = 0;
  virtual void abort() = 0;
  virtual void drop() = 0;

  // With `will_sleep`, the watchers are sure to be woken when the answer changes.
  virtual Readiness readiness(bool will_sleep) = 0;

  void add_watcher(Watcher& watcher);
  void remove_watcher(Watcher& watcher);

  [[nodiscard]] bool is_abandoned() const { return *is_abandoned_; }

 protected:
  [[nodiscard]] transport::Mutex& mutex() const { return *mutex_; }
  [[nodiscard]] Lock locked() const { return Lock(*mutex_); }

  // These need the lock.
  void wake_waiters();
  transport::Wake sleep(transport::Time deadline, const char* reason);

 private:
  std::unique_ptr<transport::Mutex> mutex_;
  std::unique_ptr<transport::Condition> changed_;
  std::vector<Watcher*> watchers_;
  std::shared_ptr<const bool> is_abandoned_;
};

// What a handle refers to, or null if it is not open in this process.
template <typename Kind>
Kind* opened(const std::shared_ptr<Kind>& endpoint) {
  return endpoint && !endpoint->is_abandoned() ? endpoint.get() : nullptr;
}

}  // namespace weir::sockets
