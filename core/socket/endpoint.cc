#include "core/socket/endpoint.h"

#include "core/socket/progress.h"

namespace weir::sockets {

Endpoint::Endpoint(const Progress& progress)
    : mutex_(progress.runtime().make_mutex()), is_abandoned_(progress.abandoned_flag()) {
  watchers_.reserve(2);  // So that a reader and a writer can sleep with no allocation.
}

void Endpoint::add_watcher(Watcher& watcher) {
  const Lock lock = locked();
  watchers_.push_back(&watcher);
}

void Endpoint::remove_watcher(Watcher& watcher) {
  const Lock lock = locked();
  std::erase(watchers_, &watcher);
}

// All of them, since each may wait for something else.
void Endpoint::wake_watchers() {
  for (Watcher* watcher : watchers_) watcher->wake();
}

}  // namespace weir::sockets
