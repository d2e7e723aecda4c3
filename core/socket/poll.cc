// Waiting on many sockets at once.
#include <algorithm>

#include "core/socket/connection.h"
#include "core/socket/deadline.h"
#include "core/socket/errors.h"
#include "core/socket/listening_port.h"
#include "core/socket/progress.h"
#include "core/socket/sleeper.h"
#include "weir/stack.h"

namespace weir {
namespace sockets {

// The entries of one call to Stack::poll().
class PollSet {
 public:
  explicit PollSet(std::span<PollEntry> entries) : entries_(entries) {}
  PollSet(const PollSet&) = delete;
  PollSet& operator=(const PollSet&) = delete;

  ~PollSet() {
    if (watcher_) for_each_endpoint(&Endpoint::remove_watcher);
  }

  // Fills in each entry, and counts those that are ready.
  std::size_t scan() {
    std::size_t count = 0;
    for (PollEntry& entry : entries_) {
      Endpoint* endpoint = endpoint_of(entry);
      const Readiness is = endpoint != nullptr
                               ? endpoint->readiness(watcher_.has_value())
                               : Readiness{.failed = entry.socket || entry.listener};
      entry.ready = {is.readable && entry.wanted.readable, is.writable && entry.wanted.writable,
                     is.input_ended && entry.wanted.input_ended, is.hung_up, is.failed};
      if (entry.ready != Readiness{}) ++count;
    }
    return count;
  }

  // From now on, whatever changes after a scan() wakes the watcher.
  Sleeper& watch(transport::Runtime& runtime) {
    watcher_.emplace(runtime);
    for_each_endpoint(&Endpoint::add_watcher);
    return *watcher_;
  }

 private:
  static Endpoint* endpoint_of(const PollEntry& entry) {
    if (entry.socket != nullptr) return opened(entry.socket->connection_);
    return entry.listener != nullptr ? opened(entry.listener->port_) : nullptr;
  }

  void for_each_endpoint(void (Endpoint::*call)(Watcher&)) {
    for (const PollEntry& entry : entries_) {
      if (Endpoint* endpoint = endpoint_of(entry)) (endpoint->*call)(*watcher_);
    }
  }

  std::span<PollEntry> entries_;
  std::optional<Sleeper> watcher_;
};

}  // namespace sockets

Result<std::size_t> Stack::poll(std::span<PollEntry> entries, Duration timeout) {
  transport::Runtime& runtime = progress_.runtime();
  sockets::PollSet set(entries);
  if (const std::size_t ready = set.scan()) {
    runtime.charge(0);
    return ready;
  }

  const transport::Time deadline = sockets::deadline_after(now(), timeout);
  const transport::Time spin_end = std::min(deadline, now() + progress_.tuning().spin);
  for (runtime.pause(); now() < spin_end; runtime.pause()) {
    if (const std::size_t ready = set.scan()) return ready;
  }
  if (now() >= deadline) return timeout > Duration::zero() ? set.scan() : 0;

  sockets::Sleeper& watcher = set.watch(runtime);
  for (auto wake = transport::Wake::kNotified;; wake = watcher.sleep(deadline, "in poll")) {
    const std::size_t ready = set.scan();
    if (ready != 0 || now() >= deadline) return ready;
    if (wake == transport::Wake::kInterrupted) return sockets::kInterrupted;
  }
}

}  // namespace weir
