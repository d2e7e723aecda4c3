#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "weir/result.h"

namespace weir::transport {

using Duration = std::chrono::nanoseconds;

// A reading of the runtime's monotonic clock, from an origin of its own.
using Time = std::chrono::nanoseconds;

inline constexpr Time kNever = Time::max();

// Not recursive. It works with std::scoped_lock and std::unique_lock. Every send and receive takes
// one, so the runtime is called only when there is contention.
class Mutex {
 public:
  virtual ~Mutex() = default;

  void lock() {
    if (!try_lock()) lock_slowly();
  }

  // Two plain steps, as an atomic one would be a third of a small call's time. So a kContended
  // that comes between them is lost, and lock_slowly() must not sleep for good.
  void unlock() {
    if (state_.load(std::memory_order_relaxed) != kHeld) return unlock_slowly();
    state_.store(kFree, std::memory_order_release);
  }

 protected:
  // A runtime that wants every call leaves the state at kContended.
  enum State : std::uint32_t { kFree, kHeld, kContended };

  explicit Mutex(State state) : state_(state) {}

  bool try_lock() {
    State expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire,
                                          std::memory_order_relaxed);
  }

  virtual void lock_slowly() = 0;
  virtual void unlock_slowly() = 0;

  std::atomic<State> state_;
};

using Lock = std::unique_lock<Mutex>;

enum class Wake : std::uint8_t {
  kNotified,  // Or for no reason at all.
  kTimedOut,
  // A signal handler ran. As for a TCP socket, a wait with no deadline goes on under SA_RESTART.
  kInterrupted,
};

class Condition {
 public:
  virtual ~Condition() = default;

  // Releases `mutex` while it sleeps. `reason` completes "waits ..." in a deadlock report, as in
  // "to receive", and is valid until the call returns.
  virtual Wake wait(Mutex& mutex, Time deadline, const char* reason) = 0;

  // Call it with the waiters' mutex held.
  virtual void notify_all() = 0;
};

// Something to sleep on until it has events: on Linux a descriptor, in a simulation a number that
// no other channel of any host has. It stays ready until all its events have been read.
using Channel = int;

// One task's sleep on several channels.
class Selector {
 public:
  virtual ~Selector() = default;

  // Sleeps until a channel is ready, the deadline passes, or interrupt() is called. It looks once
  // even if the deadline has passed. Only the channels that are ready are left in `channels`.
  virtual void wait(std::vector<Channel>& channels, Time deadline) = 0;

  // Ends the current or the next wait(). Any task may call it.
  virtual void interrupt() = 0;
};

// Ordinary memory, not registered, which goes back to the host when this is destroyed.
class Memory {
 public:
  virtual ~Memory() = default;

  [[nodiscard]] virtual std::span<std::byte> bytes() const = 0;
};

// Its destructor waits for the task to return.
class Task {
 public:
  virtual ~Task() = default;
};

// What a trace shows of a connection.
struct StreamLevels {
  std::uint32_t credits;
  std::uint32_t unsent_bytes;
  std::uint32_t unread_bytes;
};

// All that the socket layer asks of its host, so that it runs unchanged on threads and on a
// simulator's coroutines. Coroutines share errno and every thread_local, so it uses neither.
//
// A simulated host that is killed unwinds its tasks with an exception from Condition::wait (which
// holds the mutex again), Selector::wait or pause(). No other call throws it, so a destructor may
// make any other call.
class Runtime {
 public:
  virtual ~Runtime() = default;

  [[nodiscard]] virtual Time now() = 0;

  virtual std::unique_ptr<Mutex> make_mutex() = 0;
  virtual std::unique_ptr<Condition> make_condition() = 0;
  virtual Result<std::unique_ptr<Selector>> make_selector() = 0;

  // Null if the host has none to spare.
  virtual std::unique_ptr<Memory> allocate(std::size_t bytes) = 0;

  // The most memory that the process can have: the host's, or its control group's if that is less.
  [[nodiscard]] virtual std::size_t memory_limit() = 0;

  // Starts a task of Weir's own, which takes no signals. Null if the host has none to spare.
  virtual std::unique_ptr<Task> spawn(const char* name, std::function<void()> body) = 0;

  // A host that is traced calls `look` just before each release of `mutex`, which is one of its
  // own. So a connection's fast path holds no code for traces.
  using Look = std::function<std::optional<StreamLevels>()>;
  virtual void watch(Mutex& /*mutex*/, std::uint64_t /*connection*/, const Look& /*look*/) {}

  // One turn of a spin, or a call that found nothing to do. It lets simulated time pass.
  virtual void pause() = 0;

  // One turn of a spin that waits for another task on the same processor, which then runs.
  virtual void yield() { pause(); }

  // Where the calling task runs at the moment, counted from 0. Negative if that is not known.
  [[nodiscard]] virtual int processor() { return -1; }

  // Accounts for the CPU time of one socket call that copied so many bytes. It may be left out
  // where charges() is false, as on a real host.
  [[nodiscard]] virtual bool charges() const { return true; }
  virtual void charge(std::size_t copied_bytes) = 0;
};

}  // namespace weir::transport
