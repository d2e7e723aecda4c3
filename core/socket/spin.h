// How long a call that must wait polls before it sleeps, and what it does between polls.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/transport/runtime.h"
#include "weir/options.h"

namespace weir::sockets {

// Whether spinning has lately paid on one connection whose peer is on this host. A spin costs the
// time that it takes, and if it ends the wait it earns what a sleep would have cost. While the
// balance is negative, waits sleep at once, and each earns a little towards another trial. Tasks
// may race on it, which only blurs the figures.
class SpinAccount {
 public:
  // For the connection, when a wait begins.
  void note_wait(std::uint64_t sent, std::uint64_t received, bool shares_processor);

 private:
  friend class Spin;

  void add(Duration amount, Duration longest_spin);

  std::atomic<Duration> balance_ = Duration::max() / 2;  // The first add() lowers it to the most.
  std::atomic<bool> shares_processor_ = false;
  std::atomic<bool> is_one_way_ = false;
  std::uint64_t sent_ = 0;  // These two need the connection's lock.
  std::uint64_t received_ = 0;
};

// The spinning of one call. Through an adapter the peer needs none of this host's processors, so
// it just polls for the longest time allowed.
class Spin {
 public:
  Spin(transport::Runtime& runtime, Duration longest, transport::Time now)
      : runtime_(&runtime), longest_(longest), start_(now) {}

  // Before the first turn, for each endpoint that is waited for. The first account decides whether
  // to spin, and must outlive this. Null stands for an endpoint that has none.
  void consult(SpinAccount* account);

  // If it is not yet time to sleep, lets a moment pass before the next poll.
  [[nodiscard]] bool turn(transport::Time now) {
    if (account_ != nullptr) return turn_beside_peer(now);
    if (now - start_ >= longest_) return false;
    runtime_->pause();
    return true;
  }

  // A poll has found something. If the call goes on waiting, it spins anew from `now`.
  void succeeded(transport::Time now) {
    if (state_ == State::kSpinning) settle(now, longest_ / 2);
    state_ = State::kFresh;
    start_ = now;
  }

  // Whether succeeded() needs the time exactly. Otherwise that of the last turn will do.
  [[nodiscard]] bool yields() const { return yields_; }

 private:
  enum class State : std::uint8_t { kFresh, kSpinning, kOver };

  bool turn_beside_peer(transport::Time now);
  void settle(transport::Time now, Duration earned);

  transport::Runtime* runtime_;
  Duration longest_;
  transport::Time start_;
  SpinAccount* account_ = nullptr;
  State state_ = State::kFresh;
  bool yields_ = false;
};

}  // namespace weir::sockets
