#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/socket/buffer_policy.h"
#include "core/socket/disposer.h"
#include "core/socket/endpoint.h"
#include "core/socket/errors.h"
#include "core/socket/event_loop.h"
#include "core/socket/intake.h"
#include "core/socket/intake_ticker.h"
#include "core/socket/queue_pool.h"
#include "core/socket/waiter.h"
#include "core/transport/directory.h"
#include "core/transport/runtime.h"
#include "core/transport/transport.h"
#include "weir/options.h"
#include "weir/result.h"

namespace weir::sockets {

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

// One process's endpoints and what they share. Two tasks serve them, from the first endpoint on:
//   - "progress" reads completion events. It wakes sleepers, posts held bytes and takes in.
//   - "control" reads the connection manager's events, sets up and destroys. On hardware each of
//     those takes a millisecond, which no wake-up should wait for.
class Progress {
 public:
  // A local transport takes the loopback addresses, and any other transport the rest. A listener on
  // the wildcard has a port on each.
  Progress(std::vector<transport::Transport*> transports, transport::Runtime& runtime,
           Tuning tuning = {}, transport::Directory* directory = nullptr);
  Progress(transport::Transport& transport, transport::Runtime& runtime, Tuning tuning = {},
           transport::Directory* directory = nullptr)
      : Progress(std::vector{&transport}, runtime, tuning, directory) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // Drops every endpoint, as the death of the process would.
  ~Progress();

  // What the exit of the process does: closes every endpoint, waits for as long as they deliver,
  // and stops the tasks. Afterwards a new endpoint would start them again. Returns how many
  // accepted bytes have been given up since the last call, because their peers took nothing.
  std::uint64_t finish();

  // The start of finish(), for a caller that has other things to see to while it waits. Returns
  // whether all has drained. No endpoint can be made from now until finish() returns.
  bool drain_for(Duration time);

  // For a forked child, which may touch nothing of its parent's: from now on every Socket and
  // Listener acts as one that is not open. This object must then be left alone, and not destroyed.
  void abandon() { is_abandoned_->is_set = true; }

  // The rest is for the socket layer.

  [[nodiscard]] std::span<transport::Transport* const> transports() const { return transports_; }
  [[nodiscard]] std::size_t transport_for(const Address& address) const;
  [[nodiscard]] transport::Runtime& runtime() const { return runtime_; }
  [[nodiscard]] const Tuning& tuning() const { return tuning_; }
  [[nodiscard]] transport::Directory* directory() const { return directory_; }
  [[nodiscard]] EventLoop& progress_loop() { return progress_loop_; }
  [[nodiscard]] EventLoop& control_loop() { return control_loop_; }
  [[nodiscard]] QueuePool& queues() { return queues_; }
  [[nodiscard]] IntakeTicker& ticker() { return ticker_; }
  [[nodiscard]] IntakeBudget& intake_budget() { return intake_budget_; }
  [[nodiscard]] Disposer& disposer() { return disposer_; }
  [[nodiscard]] Waiter& waiter() { return waiter_; }
  [[nodiscard]] std::atomic<std::size_t>& grown_bytes() { return grown_bytes_; }  // See Rings.
  [[nodiscard]] std::atomic<std::size_t>& local_ring_bytes() { return local_ring_bytes_; }
  [[nodiscard]] std::atomic<std::uint64_t>& lost_bytes() { return lost_bytes_; }
  [[nodiscard]] bool is_finishing() const { return is_finishing_; }
  [[nodiscard]] std::shared_ptr<const bool> abandoned_flag() const {
    return {is_abandoned_, &is_abandoned_->is_set};
  }

  // Calls `make`, which returns a Result of a shared_ptr to an endpoint with keys(), and keeps the
  // endpoint until forget(). Its first event cannot slip in between.
  template <typename Make>
  auto keep(Make make) -> decltype(make()) {
    const Lock lock(*mutex_);
    if (is_finishing_) return kExiting;
    auto made = make();
    if (!made) return made;
    if (Status added = add(*made, (*made)->keys()); !added) return added.error();
    return made;
  }

  // Events for a forgotten endpoint are dropped. The second leaves it to the control task, behind
  // what is being disposed of, and so never waits for keep().
  void forget(std::span<const EventKey> keys);
  void forget_later(EventKey key);

 private:
  Status add(const std::shared_ptr<Endpoint>& endpoint, std::span<const EventKey> keys);
  void on_completion_event(const transport::Event& event);
  void on_connection_event(transport::Event& event);
  void for_each_endpoint(void (Endpoint::*call)());
  void stop();

  const std::vector<transport::Transport*> transports_;
  transport::Runtime& runtime_;
  const Tuning tuning_;
  transport::Directory* const directory_;

  // Endpoints may outlive it. Every call reads it, so nothing that changes shares its cache line.
  struct alignas(64) Flag {
    bool is_set = false;
  };
  const std::shared_ptr<Flag> is_abandoned_ = std::make_shared<Flag>();

  std::atomic<std::size_t> grown_bytes_ = 0;
  std::atomic<std::size_t> local_ring_bytes_ = 0;
  std::atomic<std::uint64_t> lost_bytes_ = 0;

  EventLoop progress_loop_;
  EventLoop control_loop_;
  QueuePool queues_;
  IntakeTicker ticker_;
  IntakeBudget intake_budget_;
  Disposer disposer_;
  Waiter waiter_;
  QueueMembers woken_;  // The progress task's own.

  const std::unique_ptr<transport::Mutex> finish_mutex_;  // Taken first of all.

  // Never on the path of a send, a receive or a wake-up.
  const std::unique_ptr<transport::Mutex> mutex_;
  const std::unique_ptr<transport::Condition> emptied_;
  std::map<EventKey, std::shared_ptr<Endpoint>> endpoints_;
  std::vector<bool> is_in_use_;  // Of each transport.
  std::atomic<bool> is_finishing_ = false;
};

}  // namespace weir::sockets
