#include "core/socket/endpoint.h"

#include <algorithm>
#include <utility>

namespace weir::sockets {

Watcher::Watcher(transport::Runtime& runtime)
    : mutex_(runtime.make_mutex()), woken_(runtime.make_condition()) {}

void Watcher::wake() {
  const Lock lock(*mutex_);
  was_woken_ = true;
  woken_->notify_all();
}

transport::Wake Watcher::sleep(transport::Time deadline, const char* reason) {
  const Lock lock(*mutex_);
  const transport::Wake wake =
      was_woken_ ? transport::Wake::kNotified : woken_->wait(*mutex_, deadline, reason);
  was_woken_ = false;
  return wake;
}

Endpoint::Endpoint(const Progress& progress)
    : mutex_(progress.runtime().make_mutex()),
      changed_(progress.runtime().make_condition()),
      is_abandoned_(progress.abandoned_flag()) {}

void Endpoint::add_watcher(Watcher& watcher) {
  const Lock lock = locked();
  watchers_.push_back(&watcher);
}

void Endpoint::remove_watcher(Watcher& watcher) {
  const Lock lock = locked();
  std::erase(watchers_, &watcher);
}

// All of them, since each may wait for something else.
void Endpoint::wake_waiters() {
  changed_->notify_all();
  for (Watcher* watcher : watchers_) watcher->wake();
}

transport::Wake Endpoint::sleep(transport::Time deadline, const char* reason) {
  return changed_->wait(*mutex_, deadline, reason);
}

}  // namespace weir::sockets
