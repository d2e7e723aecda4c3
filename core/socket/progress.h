#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "core/socket/buffer_policy.h"
#include "core/socket/directory.h"
#include "core/transport/runtime.h"
#include "core/transport/transport.h"
#include "weir/options.h"
#include "weir/result.h"

namespace weir::sockets {

class Endpoint;

struct Tuning {
  // How long a caller polls before it sleeps: about what sleeping and being woken cost.
  Duration spin = std::chrono::microseconds(50);

  // Where the credit counters start. Both ends must agree, so only tests change it.
  std::uint16_t first_sequence = 0;

  BufferPolicy buffers{};

  // Between looks at a burst (see protocol::Burst), the task sleeps twice as long as it was last
  // late. So they hold a byte about as long as waking a thread takes, and cost a slow host no
  // larger a share of its time than a fast one.
  Duration shortest_look = std::chrono::microseconds(10);
  Duration longest_look = std::chrono::microseconds(200);
};

// One host's endpoints, and the task that alone reads its transport's events and hands them on. The
// task starts with the first endpoint. Its only timers are for connections that are in a burst,
// are closing, or whose send ring has grown.
class Progress {
 public:
  // How long finish() lets accepted bytes drain, and how long a reset then has to leave.
  static constexpr Duration kExitDrainTime = std::chrono::seconds(10);
  static constexpr Duration kResetTime = std::chrono::seconds(1);

  Progress(transport::Transport& transport, transport::Runtime& runtime, Tuning tuning = {},
           Directory* directory = nullptr);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // Drops every endpoint, as the death of the process would.
  ~Progress();

  // What the exit of the process does: closes every endpoint, waits a bounded time for them to
  // drain, and stops the task. A new endpoint would start it again.
  void finish();

  // For a forked child, which may touch nothing of its parent's: from now on every Socket and
  // Listener acts as one that is not open. This object must then be left alone, and not destroyed.
  void abandon() { is_abandoned_->is_set = true; }

  // The rest is for the socket layer.

  [[nodiscard]] transport::Transport& transport() const { return transport_; }
  [[nodiscard]] transport::Runtime& runtime() const { return runtime_; }
  [[nodiscard]] const Tuning& tuning() const { return tuning_; }
  [[nodiscard]] Directory* directory() const { return directory_; }
  [[nodiscard]] std::atomic<std::size_t>& grown_bytes() { return grown_bytes_; }  // See Rings.
  [[nodiscard]] std::shared_ptr<const bool> abandoned_flag() const {
    return {is_abandoned_, &is_abandoned_->is_set};
  }

  // Calls `make`, which returns a Result of a shared_ptr to an endpoint with an id(), and keeps the
  // endpoint until forget(). Its first event cannot slip in between.
  template <typename Make>
  auto keep(Make make) -> decltype(make()) {
    const std::scoped_lock lock(*mutex_);
    auto made = make();
    if (!made) return made;
    if (Status started = start_task(); !started) return started.error();
    add((*made)->id(), *made);
    return made;
  }

  // These may be called with an endpoint's lock held. Events for a forgotten endpoint are dropped.
  void forget(transport::EndpointId id);
  void set_deadline(transport::EndpointId id, transport::Time deadline);
  void start_looks(transport::EndpointId id);  // From on_event().

 private:
  struct Timer {
    transport::Time time;
    transport::EndpointId endpoint;
    bool is_look;

    auto operator<=>(const Timer&) const = default;
  };
  using Timers = std::set<Timer>;

  // An endpoint's two timers move, and are never allocated again.
  struct Kept {
    std::shared_ptr<Endpoint> endpoint;
    Timers::iterator deadline;
    Timers::iterator look;
  };

  Status start_task();
  void stop_task();
  void run();
  std::shared_ptr<Endpoint> find(transport::EndpointId id);
  void add(transport::EndpointId id, std::shared_ptr<Endpoint> endpoint);
  void move(Timers::iterator& timer, transport::Time time);
  void run_overdue_timer(std::unique_lock<transport::Mutex>& lock);
  void end_all(void (Endpoint::*end)());
  void wait_until_none_is_left(Duration patience);

  transport::Transport& transport_;
  transport::Runtime& runtime_;
  const Tuning tuning_;
  Directory* const directory_;
  std::atomic<std::size_t> grown_bytes_ = 0;

  // Endpoints may outlive it. Every call reads it, so nothing that changes shares its cache line.
  struct alignas(64) Flag {
    bool is_set = false;
  };
  const std::shared_ptr<Flag> is_abandoned_ = std::make_shared<Flag>();

  std::unique_ptr<transport::Mutex> mutex_;  // Never on the path of a send or a receive.
  std::unique_ptr<transport::Condition> emptied_;
  std::map<transport::EndpointId, Kept> endpoints_;
  Timers timers_;
  transport::Time next_wake_ =
      transport::kNever;  // The task's, at the latest. Past, if it is awake.
  bool is_stopping_ = false;
  std::unique_ptr<transport::Task> task_;
};

}  // namespace weir::sockets
