#pragma once

#include <poll.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/posix/fast_path.h"
#include "core/posix/own_descriptor.h"
#include "core/socket/endpoint.h"

namespace weir::posix {

class Epoll;
class Wait;

inline constexpr std::uint32_t kReadable = POLLIN | POLLRDNORM;
inline constexpr std::uint32_t kWritable = POLLOUT | POLLWRNORM;

// Who knows whether a file is ready. For kBoth, Weir answers, and must be told of the kernel's
// events.
enum class Side : std::uint8_t { kKernel, kWeir, kBoth, kClosed };

struct Query {
  std::uint32_t events = 0;  // Those that are wanted.
  bool will_sleep = false;   // The watchers must be woken when the answer or the side changes.
  bool wants_edges = false;
  bool ignores_low_water = false;
};

struct View {
  std::uint32_t events = 0;  // As poll() has them.

  // Each changes when an edge-triggered wait should report that direction again.
  std::uint64_t input_edge = 0;
  std::uint64_t output_edge = 0;

  // What a wait must sleep on as well: events of the file's own number, and a descriptor that the
  // peer makes readable.
  std::uint32_t kernel_events = 0;
  int doorbell = -1;

  bool is_kernel_due = false;  // It may have news that no doorbell or watcher tells of.
  bool rewards_spinning = false;
};

// What Weir keeps for an open file description: a socket or an epoll set. Beneath it there is
// always a real one, which gives it its numbers.
//
// Locks are taken in this order: the bypass thread's, an epoll set's, a socket's, a shared
// bypass's, then either the table's, or an endpoint's or link's followed by a file's watchers'. All
// need the thread to be inside Weir.
class File : public sockets::Watcher, public std::enable_shared_from_this<File> {
 public:
  enum class Kind : std::uint8_t { kEpoll, kTcpSocket, kDirectSocket };

  explicit File(Kind kind) : kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] virtual Side side() const = 0;

  // A descriptor for the kernel's file. It stays that while the mutex is held, until close().
  [[nodiscard]] int number() const { return number_.load(std::memory_order_relaxed); }
  [[nodiscard]] FastPaths& paths() const { return *paths_; }

  // The program is about to read, write or wait on it. Hold no lock.
  virtual void use() {}

  virtual View poll(const Query& query) = 0;

  // A wait has found one of the View's descriptors ready. It alone need not be woken.
  virtual void on_kernel_event() {}
  virtual void on_doorbell(const sockets::Watcher& /*finder*/) {}

  // A call has found it not ready, and begins to wait.
  virtual void begin_wait(Wait& /*wait*/) {}

  void add_watcher(sockets::Watcher& watcher);
  void remove_watcher(sockets::Watcher& watcher);
  void wake() override { wake_all_but(nullptr); }

  // For epoll sets. An entry of the kernel's own waits there as a call does.
  void join(const std::shared_ptr<Epoll>& set);
  void count_kernel_entries(int change) { kernel_entries_ += change; }
  [[nodiscard]] bool has_kernel_entries() const { return kernel_entries_ != 0; }

  // Tells them that side() or the doorbell has changed. Hold no lock.
  void update_sets();

  // For the table, which holds no lock. `other` is another of its numbers, or negative.
  virtual void open(int fd, FastPaths& paths);
  void on_closing(int fd, int other, bool has_calls);
  void close();

  // The mutex is held from the first until one of the other two returns.
  virtual void before_fork() { mutex_.lock(); }
  void after_fork_in_parent() { mutex_.unlock(); }
  virtual void after_fork_in_child();

 protected:
  // Its last number is being closed, and no call is using it. It is called once.
  virtual void on_close() = 0;

  // Whether another process has the kernel's file too, as far as is known.
  [[nodiscard]] virtual bool is_shared() { return false; }

  // Keeps the kernel's file open, and number() valid, until the second. They need the mutex.
  bool keep_open();
  void let_close();

  void wake_all_but(const sockets::Watcher* awake);

  std::mutex mutex_;

 private:
  std::vector<std::shared_ptr<Epoll>> sets();

  const Kind kind_;
  std::atomic<int> number_ = -1;
  FastPaths* paths_ = nullptr;
  OwnDescriptor kept_;
  std::atomic<bool> is_closed_ = false;

  std::vector<std::weak_ptr<Epoll>> sets_;  // That it is or has been in.
  std::atomic<int> kernel_entries_ = 0;

  std::mutex watchers_mutex_;
  std::vector<sockets::Watcher*> watchers_;
};

}  // namespace weir::posix
