// Waiting on many sockets at once.
#include "core/socket/connection.h"
#include "core/socket/errors.h"
#include "core/socket/listening_port.h"
#include "core/socket/progress.h"
#include "core/socket/waiter.h"
#include "weir/stack.h"

namespace weir {
namespace sockets {

// The entries of one call to Stack::poll().
class PollSet {
 public:
  explicit PollSet(std::span<PollEntry> entries) : entries_(entries) {}

  // Fills in each entry, and counts those that are ready.
  std::size_t scan(bool will_sleep) {
    std::size_t count = 0;
    for (PollEntry& entry : entries_) {
      Endpoint* endpoint = endpoint_of(entry);
      const Readiness is = endpoint != nullptr
                               ? endpoint->readiness(will_sleep)
                               : Readiness{.failed = entry.socket || entry.listener};
      entry.ready = {is.readable && entry.wanted.readable, is.writable && entry.wanted.writable,
                     is.input_ended && entry.wanted.input_ended, is.hung_up, is.failed};
      if (entry.ready != Readiness{}) ++count;
    }
    return count;
  }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] Endpoint* operator[](std::size_t index) const {
    return endpoint_of(entries_[index]);
  }

 private:
  static Endpoint* endpoint_of(const PollEntry& entry) {
    if (entry.socket != nullptr) return opened(entry.socket->connection_);
    return entry.listener != nullptr ? opened(entry.listener->port_) : nullptr;
  }

  std::span<PollEntry> entries_;
};

}  // namespace sockets

Result<std::size_t> Stack::poll(std::span<PollEntry> entries, Duration timeout) {
  sockets::PollSet set(entries);
  std::size_t ready = set.scan(false);
  if (ready != 0) {
    progress_.runtime().charge(0);
    return ready;
  }
  const Status waited = progress_.waiter().wait(set, {timeout, "in poll"}, [&](bool will_sleep) {
    ready = set.scan(will_sleep);
    return ready != 0 ? sockets::Attempt::kDone : sockets::Attempt::kBlocked;
  });
  if (waited.error().code() == sockets::kInterrupted.code()) return waited.error();
  return ready;
}

}  // namespace weir
