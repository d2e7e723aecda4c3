#include "core/socket/endpoint.h"

namespace weir::sockets {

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
