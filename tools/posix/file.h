#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/socket/endpoint.h"
#include "tools/posix/lane.h"

namespace weir::posix {

class Patience;

// Who knows whether a file is ready.
enum class Side : std::uint8_t { kKernel, kWeir, kBoth, kClosed };

// Weir's part of a file's readiness.
struct View {
  std::uint32_t events = 0;  // As poll() has them.

  // Each changes when an edge-triggered wait should report that direction again.
  std::uint64_t input_edge = 0;
  std::uint64_t output_edge = 0;

  bool rewards_spinning = false;
};

struct Look {
  bool will_sleep = false;  // The watchers must be woken when the view or the side changes.
  bool wants_edges = false;
};

// What Weir keeps for an open file description: a socket or an epoll set. Beneath it there is
// always a real one, which gives it its numbers and flags.
//
// Locks are taken in this order: service thread, epoll set, socket, listener, lane, then either the
// table, or an endpoint followed by a file's watchers. All need the thread to be inside Weir.
class File : public sockets::Watcher, public std::enable_shared_from_this<File> {
 public:
  enum class Kind : std::uint8_t { kEpoll, kSocket };  // In the order of their locks.

  explicit File(Kind kind) : kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] virtual Side side() const = 0;

  // The program is about to read, write or wait on it.
  virtual void use() {}

  virtual View look(Look how) = 0;

  // A call has found it not ready, and begins to wait.
  virtual void begin_wait(Patience& /*patience*/) {}

  // Its last number is closed, and no call is using it.
  virtual void close() = 0;

  void add_watcher(sockets::Watcher& watcher);
  void remove_watcher(sockets::Watcher& watcher);
  void wake() override;

  // Held across fork().
  std::mutex& mutex() { return mutex_; }

  // In a forked child, what takes the place of this file, or null if that is the kernel's alone.
  // The parent's object is then left as it is, locked and never destroyed.
  void bequeath() { heir_ = make_heir(); }
  [[nodiscard]] const std::shared_ptr<File>& heir() const { return heir_; }

  // The descriptors that refer to it. They belong to the table, and its lock.
  std::vector<int> numbers;

  // The table lends it, from the first number until close().
  Lane* lane = nullptr;

 protected:
  virtual std::shared_ptr<File> make_heir() = 0;

  std::mutex mutex_;

 private:
  const Kind kind_;
  std::mutex watchers_mutex_;
  std::vector<sockets::Watcher*> watchers_;
  std::shared_ptr<File> heir_;
};

inline void File::add_watcher(sockets::Watcher& watcher) {
  const std::scoped_lock lock(watchers_mutex_);
  watchers_.push_back(&watcher);
}

inline void File::remove_watcher(sockets::Watcher& watcher) {
  const std::scoped_lock lock(watchers_mutex_);
  std::erase(watchers_, &watcher);
}

inline void File::wake() {
  const std::scoped_lock lock(watchers_mutex_);
  for (sockets::Watcher* watcher : watchers_) watcher->wake();
}

}  // namespace weir::posix
